#!/usr/bin/env python3
"""Times the `unisono` backend of PyTorch against Gloo or NCCL, with 2 ranks.

Run it with a Python that has the unisono, torch and transformers packages.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median

import harness
from harness import KIB, MIB, Target

SIZES = [64, *(KIB << shift for shift in range(0, 17, 2)), 128 * MIB]
PEERS = {"cpu": "gloo", "mixed": "gloo", "gpu": "nccl"}
# The least ratio at some sizes, and at all.
BOUNDS = {"cpu": ({KIB: 20}, 2), "mixed": ({KIB: 5, 128 * MIB: 3}, None), "gpu": ({}, None)}


def run_job(backend: str, arguments: argparse.Namespace) -> dict[str, float]:
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    job = [harness.PEERS / "backend_job.py", backend, arguments.layout, *arguments.sizes]
    settings = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    if backend == "nccl":
        settings["NCCL_MULTI_RANK_GPU_ENABLE"] = "1"
        settings |= {"LD_PRELOAD": str(arguments.nccl.resolve())} if arguments.nccl else {}
    printed = harness.run([*launcher, "--local-addr=127.0.0.1", *job], arguments.timeout, settings)
    return dict(json.loads(next(line for line in printed.splitlines() if line.startswith("{"))))


def targets(layout: str, ratios: dict[int, float]) -> list[Target]:
    at_sizes, at_all = BOUNDS[layout]
    found = [
        Target(f"ratio at {harness.format_size(size)}", ratios[size], bound, "x")
        for size, bound in at_sizes.items()
        if size in ratios
    ]
    return found + ([Target("worst ratio", min(ratios.values()), at_all, "x")] if at_all else [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--layout", choices=PEERS, default="cpu", help="mixed is one GPU rank and one CPU rank")
    add("--nccl", type=Path, help="libnccl.so.2, of version 2.30 or later (default: PyTorch's)")
    add("--sizes", type=harness.byte_size, nargs="+", default=SIZES, help="such as 64 1K 16M")
    add("--repeats", type=harness.positive, default=3, help="alternating runs (default: 3)")
    add("--timeout", type=float, default=600, help="seconds for a run (default: 600)")
    add("--output", type=Path, default=harness.BUILD / "backends.json")
    arguments = parser.parse_args()

    peer = PEERS[arguments.layout]
    runs = [[run_job(it, arguments) for it in (peer, "unisono")] for _ in range(arguments.repeats)]
    times = {
        name: [median(run[side][name] for run in runs) for side in (0, 1)] for name in runs[0][0]
    }
    table = [["us", peer, "unisono", "ratio"]]
    for name, (theirs, ours) in times.items():
        label = f"all-reduce, {harness.format_size(int(name))}" if name.isdigit() else name
        table.append([label, f"{theirs:,.1f}", f"{ours:,.1f}", f"{theirs / ours:.2f}"])
    harness.print_table(table)

    ratios = {int(name): it[0] / it[1] for name, it in times.items() if name.isdigit()}
    record: dict[str, object] = {"layout": arguments.layout, "peer": peer, "runs": runs}
    whole = arguments.sizes == SIZES
    harness.conclude(targets(arguments.layout, ratios), whole, arguments.output, record)


if __name__ == "__main__":
    harness.exit_after(main)
