#!/usr/bin/env python3
"""Compares Unisono with NCCL, among threads that share one GPU or have one each."""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

import harness
from harness import GIB, KIB, MIB, BenchmarkError, Result, Target

RANKS = [2, 4, 8]
SIZES = [KIB << shift for shift in range(0, 20, 2)]
# The least geometric mean of NCCL's time over ours, for f32 in a graph on one GPU.
MEAN_TARGETS = {
    "all-reduce": 2.5,
    "all-gather": 2.0,
    "reduce-scatter": 2.0,
    "all-to-all": 1.5,
    "broadcast": 1.5,
}
COLLECTIVES = list(MEAN_TARGETS)
# The others only move bytes, whatever their type.
REDUCING = ["all-reduce", "reduce-scatter"]
# `graph` is f32 in a CUDA graph, and each of the other variants changes one thing.
VARIANTS = ["graph", "bf16", "no-graph", "staged"]
PARTS = [*VARIANTS, "nccl", "copy", "processes"]
GRAPH_LAUNCHES = 4
COPY_STEPS = [f"{256 * MIB}:4:16", f"{GIB}:2:4"]
BANDWIDTH_SIZE = 256 * MIB
# The blocks of all ranks must be resident together, which limits each rank's.
NCCL_BLOCK_BUDGET = 128


@dataclass
class Cell:
    """One collective at one size, by both sides."""

    ranks: int
    collective: str
    variant: str
    size: int
    ours: Result
    nccl: Result | None = None

    @property
    def speedup(self) -> float | None:
        return self.nccl.time_us / self.ours.time_us if self.nccl else None

    def trial(self) -> str:
        """The argument that makes the peer repeat this measurement."""
        data_type, launches = form_of(self.variant)
        return f"{self.collective}:{data_type}:{launches}:{self.ours.step()}"


def form_of(variant: str) -> tuple[str, int]:
    """The element type, and the launches of a graph."""
    return "bf16" if variant == "bf16" else "f32", 0 if variant == "no-graph" else GRAPH_LAUNCHES


def rate_gbps(result: Result) -> float:
    return result.size / result.time_us / 1e3


def parse_arguments() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__, "gpu", SIZES, timeout=120)
    add = parser.add_argument
    add("--nccl", type=Path, help="a libnccl.so.2: version 2.30 or later, or 2.28 with --spread")
    add("--ranks", type=harness.positive, nargs="+", default=RANKS, help="(default: 2 4 8)")
    add("--collectives", nargs="+", choices=COLLECTIVES, default=COLLECTIVES, help="only these")
    add("--skip", nargs="+", choices=PARTS, default=[], help="parts to leave out")
    add("--spread", action="store_true", help="give each rank a GPU of its own")
    arguments = parser.parse_args()
    if "nccl" not in arguments.skip and not (arguments.nccl and arguments.nccl.is_file()):
        parser.error("give the path of a libnccl.so.2 with --nccl, or use --skip nccl")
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
        # On several GPUs, Unisono would otherwise hand its calls to NCCL.
        self.settings = {"CUDA_DEVICE_MAX_CONNECTIONS": "32", "UNISONO_ISLAND_LIBRARY": "none"}
        if not arguments.spread:
            self.settings |= harness.first_gpu_only()

    def measure(
        self, part: str, about: str, command: Sequence[object], settings: Mapping[str, str] = {}
    ) -> list[Result]:
        if part in self.arguments.skip:
            return []
        name, start = f"{part} {about}", time.monotonic()
        try:
            results = harness.measure(
                command, self.arguments.timeout, {**self.settings, **settings}
            )
        except BenchmarkError as error:
            print(f"{name}: {error}", file=sys.stderr)
            self.failures.append(name)
            return []
        print(f"{name}: done in {time.monotonic() - start:.1f} s", file=sys.stderr)
        return results

    def bench(self, collective: str, sizes: Sequence[int], *flags: object) -> list[object]:
        return [*harness.bench_command(self.unisono, collective, sizes), "--device", "gpu", *flags]

    def ours(self, ranks: int, collective: str, variant: str) -> list[Cell]:
        if variant == "bf16" and collective not in REDUCING:
            return []
        if variant == "staged" and collective != "all-reduce" and not self.arguments.spread:
            return []
        data_type, launches = form_of(variant)
        flags = ["-t", ranks, "-d", data_type, "-G", launches]
        path = {"UNISONO_GPU_PATH": "staged" if variant == "staged" else "direct"}
        command = self.bench(collective, self.arguments.sizes, *flags)
        results = self.measure(variant, f"{collective} x {ranks}", command, path)
        return [Cell(ranks, collective, variant, it.size, it) for it in results]

    def threads(self, ranks: int) -> list[Cell]:
        cells = [
            cell
            for collective in self.arguments.collectives
            for variant in VARIANTS
            for cell in self.ours(ranks, collective, variant)
        ]
        trials = list(dict.fromkeys(cell.trial() for cell in cells))
        theirs = dict(zip(trials, self.nccl(ranks, trials), strict=False)) if trials else {}
        for cell in cells:
            cell.nccl = theirs.get(cell.trial())
        return cells

    def nccl(self, ranks: int, trials: Sequence[str]) -> list[Result]:
        settings = {"NCCL_DEBUG": os.environ.get("NCCL_DEBUG", "WARN")}
        if not self.arguments.spread:
            settings["NCCL_MULTI_RANK_GPU_ENABLE"] = "1"
            if ranks > 2:
                settings["NCCL_MAX_CTAS"] = str(max(1, NCCL_BLOCK_BUDGET // ranks))
        library = self.arguments.nccl and self.arguments.nccl.resolve()
        layout = "spread" if self.arguments.spread else "shared"
        command = [self.peer, layout, library, ranks, *trials]
        return self.measure("nccl", f"x {ranks}", command, settings)

    def fastest_copy(self) -> Result | None:
        copies = self.measure("copy", "on one GPU", [self.peer, "copy", *COPY_STEPS])
        return max(copies, key=rate_gbps, default=None)

    def two_processes(self) -> Result | None:
        results = self.measure("processes", "x 2", self.bench("all-reduce", [KIB], "--ranks", 2))
        return results[0] if results else None


def series_of(cells: Sequence[Cell]) -> list[list[Cell]]:
    """The cells that differ only in their size."""
    series: dict[tuple[int, str, str], list[Cell]] = {}
    for cell in cells:
        series.setdefault((cell.ranks, cell.collective, cell.variant), []).append(cell)
    return list(series.values())


def speedups(cells: Sequence[Cell]) -> list[float]:
    return [cell.speedup for cell in cells if cell.speedup]


def print_grid(cells: Sequence[Cell]) -> None:
    rows = [["ranks", "collective", "variant", "size", "NCCL us", "ours us", "ratio", "algorithm"]]
    for cell in cells:
        figures = [cell.nccl.time_us if cell.nccl else None, cell.ours.time_us, cell.speedup]
        row = [str(cell.ranks), cell.collective, cell.variant, harness.format_size(cell.size)]
        row += ["-" if figure is None else f"{figure:.2f}" for figure in figures]
        rows.append([*row, cell.ours.label])
    harness.print_table(rows)

    rows = [["ranks", "collective", "variant", "mean ratio", "worst"]]
    for series in filter(speedups, series_of(cells)):
        first, ratios = series[0], speedups(series)
        row = [str(first.ranks), first.collective, first.variant]
        rows.append([*row, f"{geometric_mean(ratios):.2f}", f"{min(ratios):.2f}"])
    print()
    harness.print_table(rows)


def targets_of(series: Sequence[Cell], copy_gbps: float | None) -> Iterator[Target]:
    """Those for ranks that share a GPU."""
    first, ratios = series[0], speedups(series)
    name = f"{first.ranks} ranks, {first.collective}, {first.variant}"
    is_headline = (first.collective, first.variant) == ("all-reduce", "graph")
    if ratios and first.variant == "graph":
        bound = MEAN_TARGETS[first.collective]
        yield Target(f"{name}, geometric mean", geometric_mean(ratios), bound, "x")
    if ratios and (is_headline or first.variant in ("no-graph", "staged")):
        yield Target(f"{name}, worst size", min(ratios), 1.5 if is_headline else 1.0, "x")
    for cell in series:
        if is_headline and copy_gbps and cell.size == BANDWIDTH_SIZE:
            share = 100 * cell.ranks * rate_gbps(cell.ours) / copy_gbps
            yield Target(f"{name}, ranks x 256 MiB / time of the copy rate", share, 85, "%")


def main() -> None:
    arguments = parse_arguments()
    runner = Runner(arguments)
    copy = runner.fastest_copy()
    copy_gbps = rate_gbps(copy) if copy else None
    cells = [cell for ranks in arguments.ranks for cell in runner.threads(ranks)]
    processes = runner.two_processes()

    peer = next((cell.nccl.label for cell in cells if cell.nccl), None)
    print(f"Unisono and {peer}" if peer else "Unisono alone")
    if copy:
        print(f"{copy.label} copies {copy_gbps:.0f} GB/s at {harness.format_size(copy.size)}")
    if processes:
        print(f"2 processes take {processes.time_us:.1f} us for 1 KiB")
    print()
    print_grid(cells)

    targets: list[Target] = []
    if not arguments.spread:
        targets += [it for series in series_of(cells) for it in targets_of(series, copy_gbps)]
        if processes:
            name = "2 processes, 1 KiB"
            targets.append(Target(name, processes.time_us, 400, " us", is_upper_bound=True))
    asked = (sorted(arguments.sizes), sorted(arguments.ranks), set(arguments.collectives))
    whole = asked == (SIZES, RANKS, set(COLLECTIVES)) and not (arguments.skip or runner.failures)
    record: dict[str, object] = {
        "gpu": copy and copy.label,
        "peer": peer,
        "spread": arguments.spread,
        "copy_gbps": copy_gbps,
        "processes_us": processes and processes.time_us,
        "cells": [asdict(cell) for cell in cells],
        "failures": runner.failures,
    }
    harness.conclude(targets, whole, arguments.output, record)
    if runner.failures:
        raise BenchmarkError(f"these parts failed: {', '.join(runner.failures)}")


if __name__ == "__main__":
    harness.exit_after(main)
