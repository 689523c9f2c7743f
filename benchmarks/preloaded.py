#!/usr/bin/env python3
"""Runs PyTorch's `nccl` backend on two processes, over NCCL and over Unisono's C library."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import harness
from harness import BenchmarkError, Target

TARGET_RATIO = 10.0
MODES = ["DDP", "FSDP2"]


def run_job(library: Path, timeout: float) -> dict[str, Any]:
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command = [*launcher, "--nproc-per-node", 2, harness.PEERS / "torch_job.py"]
    settings = {"LD_PRELOAD": str(library.resolve()), "NCCL_MULTI_RANK_GPU_ENABLE": "1"}
    lines = harness.run(command, timeout, settings | harness.first_gpu_only()).splitlines()
    result: dict[str, Any] = json.loads(next(line for line in lines if line.startswith("{")))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--nccl", type=Path, required=True, help="libnccl.so.2, of version 2.30 or later")
    add("--library", type=Path, default=harness.ROOT / "target/release/libunisono_nccl.so")
    add("--timeout", type=float, default=300, help="seconds for a run (default: 300)")
    add("--output", type=Path, default=harness.BUILD / "preloaded.json")
    arguments = parser.parse_args()

    ours, theirs = (run_job(it, arguments.timeout) for it in (arguments.library, arguments.nccl))
    if not ours["is_unisono"] or theirs["is_unisono"]:
        raise BenchmarkError("--library must be Unisono's, and --nccl NVIDIA's")
    table = [[f"PyTorch {ours['torch']}", f"NCCL {theirs['version']}", "Unisono"]]
    for mode in MODES:
        for name, step in [("first", 0), ("last", -1)]:
            table.append([f"{mode}, {name} loss", *(repr(it[mode][step]) for it in (theirs, ours))])
    table.append(["1 KiB all-reduce, us", *(f"{it['time_us']:.0f}" for it in (theirs, ours))])
    harness.print_table(table)

    ratio = theirs["time_us"] / ours["time_us"]
    targets = [Target("NCCL's time over Unisono's", ratio, TARGET_RATIO, "x")]
    harness.conclude(targets, True, arguments.output, {"unisono": ours, "nccl": theirs})
    # A sum of two has one order, and halving is exact, so not a bit may differ.
    if any(ours[mode] != theirs[mode] for mode in MODES):
        raise BenchmarkError("the losses differ")
    print("All losses are the same")


if __name__ == "__main__":
    harness.exit_after(main)
