#!/usr/bin/env python3
"""Compares Unisono with NCCL on one GPU: f32 all-reduce among threads, in a CUDA graph."""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

import harness
from harness import GIB, KIB, MIB, BenchmarkError, Result, Target

RANKS = [2, 4, 8]
SIZES = [KIB << shift for shift in range(0, 20, 2)]
PARTS = ["direct", "staged", "nccl", "copy", "processes"]
GRAPH_LAUNCHES = 4
COPY_STEPS = [f"{256 * MIB}:4:16", f"{GIB}:2:4"]
BANDWIDTH_SIZE = 256 * MIB
# The blocks of all ranks must be resident together, which limits each rank's.
NCCL_BLOCK_BUDGET = 128


@dataclass
class Cell:
    """One number of ranks at one size. A side that was not measured is None."""

    ranks: int
    size: int
    direct: Result | None = None
    staged: Result | None = None
    nccl: Result | None = None

    def speedup(self, ours: Result | None) -> float | None:
        return self.nccl.time_us / ours.time_us if self.nccl and ours else None

    def percent_of(self, copy_gbps: float | None) -> float | None:
        if not (self.direct and copy_gbps):
            return None
        return 100 * self.ranks * rate_gbps(self.direct) / copy_gbps


def rate_gbps(result: Result) -> float:
    return result.size / result.time_us / 1e3


def parse_arguments() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__, "gpu", SIZES, timeout=30)
    add = parser.add_argument
    add("--nccl", type=Path, help="a libnccl.so.2 of version 2.30 or later")
    add("--ranks", type=harness.positive, nargs="+", default=RANKS, help="(default: 2 4 8)")
    add("--skip", nargs="+", choices=PARTS, default=[], help="parts to leave out")
    arguments = parser.parse_args()
    if "nccl" not in arguments.skip:
        if not (arguments.nccl and arguments.nccl.is_file()):
            parser.error("give the path of a libnccl.so.2 with --nccl, or use --skip nccl")
        if {"direct", "staged"} <= set(arguments.skip):
            parser.error("NCCL repeats what Unisono ran, so --skip must leave direct or staged")
    return arguments


class Runner:
    """Runs the parts. One that fails is reported and does not cost the others' results."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.failures: list[str] = []
        self.unisono = harness.find_unisono(arguments.unisono)
        self.peer: Path | None = None
        if not {"nccl", "copy"} <= set(arguments.skip):
            toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
            nvcc = shutil.which("nvcc") or str(toolkit / "bin" / "nvcc")
            self.peer = harness.build_peer(nvcc, "nccl_peer", "-ldl", "-lpthread")

    def measure(
        self, part: str, ranks: int, command: Sequence[object], settings: Mapping[str, str] = {}
    ) -> list[Result]:
        if part in self.arguments.skip:
            return []
        one_gpu = {
            "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
            "CUDA_DEVICE_MAX_CONNECTIONS": "32",
        }
        name, start = f"{part} x {ranks}", time.monotonic()
        try:
            results = harness.measure(command, self.arguments.timeout, {**one_gpu, **settings})
        except BenchmarkError as error:
            print(f"{name}: {error}", file=sys.stderr)
            self.failures.append(name)
            return []
        print(f"{name}: done in {time.monotonic() - start:.1f} s", file=sys.stderr)
        return results

    def all_reduce(self, sizes: Sequence[int], *flags: object) -> list[object]:
        command = harness.bench_command(self.unisono, "all-reduce", sizes)
        return [*command, "--device", "gpu", *flags]

    def threads(self, ranks: int) -> list[Cell]:
        command = self.all_reduce(self.arguments.sizes, "-t", ranks, "-G", GRAPH_LAUNCHES)
        direct = self.measure("direct", ranks, command, {"UNISONO_GPU_PATH": "direct"})
        staged = self.measure("staged", ranks, command, {"UNISONO_GPU_PATH": "staged"})
        ours = direct or staged
        nccl = self.nccl(ranks, [result.step() for result in ours]) if ours else []
        return [
            Cell(
                ranks, result.size, *(side[i] if side else None for side in (direct, staged, nccl))
            )
            for i, result in enumerate(ours)
        ]

    def nccl(self, ranks: int, steps: Sequence[str]) -> list[Result]:
        settings = {"NCCL_MULTI_RANK_GPU_ENABLE": "1"}
        settings["NCCL_DEBUG"] = os.environ.get("NCCL_DEBUG", "WARN")
        if ranks > 2:
            settings["NCCL_MAX_CTAS"] = str(max(1, NCCL_BLOCK_BUDGET // ranks))
        library = self.arguments.nccl and self.arguments.nccl.resolve()
        command = [self.peer, "all-reduce", library, ranks, GRAPH_LAUNCHES, *steps]
        return self.measure("nccl", ranks, command, settings)

    def fastest_copy(self) -> Result | None:
        copies = self.measure("copy", 1, [self.peer, "copy", *COPY_STEPS])
        return max(copies, key=rate_gbps, default=None)

    def two_processes(self) -> Result | None:
        results = self.measure("processes", 2, self.all_reduce([KIB], "--ranks", 2))
        return results[0] if results else None


def print_grid(cells: Sequence[Cell], copy_gbps: float | None) -> None:
    rows = [["ranks", "size", "NCCL us", "direct us", "staged us", "direct x", "staged x"]]
    rows[0] += ["% of copy", "direct algorithm"]
    for cell in cells:
        figures = [side.time_us if side else None for side in (cell.nccl, cell.direct, cell.staged)]
        figures += [cell.speedup(cell.direct), cell.speedup(cell.staged)]
        figures.append(cell.percent_of(copy_gbps))
        row = [str(cell.ranks), harness.format_size(cell.size)]
        row += ["-" if figure is None else f"{figure:.2f}" for figure in figures]
        rows.append([*row, cell.direct.label if cell.direct else "-"])
    harness.print_table(rows)


def thread_targets(cells: Sequence[Cell], copy_gbps: float | None) -> Iterator[Target]:
    """The targets that the figures of one number of ranks can speak to."""
    direct = [cell.speedup(cell.direct) for cell in cells]
    staged = [cell.speedup(cell.staged) for cell in cells]
    bandwidth = [cell.percent_of(copy_gbps) for cell in cells if cell.size == BANDWIDTH_SIZE]
    rules: list[tuple[str, list[float | None], Callable[[list[float]], float], float, str]] = [
        ("direct over NCCL, geometric mean", direct, geometric_mean, 2.5, "x"),
        ("direct over NCCL, worst size", direct, min, 1.5, "x"),
        ("staged over NCCL, worst size", staged, min, 1.0, "x"),
        ("ranks x size / time at 256 MiB, of the copy rate", bandwidth, min, 85, "%"),
    ]
    for name, figures, summarise, bound, unit in rules:
        if measured := [figure for figure in figures if figure is not None]:
            yield Target(f"{cells[0].ranks} ranks, {name}", summarise(measured), bound, unit)


def main() -> None:
    arguments = parse_arguments()
    runner = Runner(arguments)
    copy = runner.fastest_copy()
    copy_gbps = rate_gbps(copy) if copy else None
    grids = [runner.threads(ranks) for ranks in arguments.ranks]
    processes = runner.two_processes()

    cells = [cell for grid in grids for cell in grid]
    peer = next((cell.nccl.label for cell in cells if cell.nccl), None)
    print(f"Unisono and {peer}" if peer else "Unisono alone")
    if copy:
        print(f"{copy.label} copies {copy_gbps:.0f} GB/s at {harness.format_size(copy.size)}")
    print()
    print_grid(cells, copy_gbps)

    targets = [target for grid in grids for target in thread_targets(grid, copy_gbps)]
    if processes:
        name = "2 processes, 1 KiB"
        targets.append(Target(name, processes.time_us, 400, " us", is_upper_bound=True))
    whole = (sorted(arguments.sizes), sorted(arguments.ranks)) == (SIZES, RANKS)
    record: dict[str, object] = {
        "gpu": copy and copy.label,
        "peer": peer,
        "copy_gbps": copy_gbps,
        "cells": [asdict(cell) for cell in cells],
        "failures": runner.failures,
    }
    whole = whole and not arguments.skip and not runner.failures
    harness.conclude(targets, whole, arguments.output, record)
    if runner.failures:
        raise BenchmarkError(f"these parts failed: {', '.join(runner.failures)}")


if __name__ == "__main__":
    harness.exit_after(main)
