#!/usr/bin/env python3
"""Compares Unisono with Open MPI on one host: f32, heap buffers, one core a rank."""

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

import harness
from harness import KIB, MIB, BenchmarkError, Target

COLLECTIVES = ["all-reduce", "all-gather", "reduce-scatter", "all-to-all", "broadcast"]
SIZES = [64, KIB, 32 * KIB, MIB, 16 * MIB, 128 * MIB]
TARGET_SPEEDUP = 2.0


@dataclass
class Cell:
    """One collective at one size, with a time from each repeat."""

    collective: str
    size: int
    algorithm: str
    mpi_us: list[float] = field(default_factory=list)
    heap_us: list[float] = field(default_factory=list)
    shared_us: list[float] = field(default_factory=list)

    def speedup(self, times_us: Sequence[float]) -> float:
        return median(self.mpi_us) / median(times_us)


def parse_arguments() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__, "cpu", SIZES, timeout=60)
    add = parser.add_argument
    add("--ranks", type=harness.positive, default=2, help="(default: 2)")
    add("--repeats", type=harness.positive, default=3, help="runs of each side (default: 3)")
    add("--collectives", nargs="+", choices=COLLECTIVES, default=COLLECTIVES, help="only these")
    add("--shared", action="store_true", help="also time buffers that Unisono allocates")
    return parser.parse_args()


def choose_cpus(ranks: int) -> list[int]:
    """A CPU for each rank, on distinct physical cores as far as there are any."""
    cores: dict[str, list[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), []).append(cpu)
    ordered = sorted((turn, cpu) for core in cores.values() for turn, cpu in enumerate(core))
    if len(ordered) < ranks:
        raise BenchmarkError(f"{ranks} ranks need a core each, but there are {len(ordered)}")
    return [cpu for _, cpu in ordered[:ranks]]


def mpi_command(cpus: Sequence[int], program: Sequence[object]) -> list[object]:
    """Shared memory, busy waiting, and the very CPUs that `unisono bench` binds its ranks to."""
    command: list[object] = ["mpirun", "--bind-to", "none", "--oversubscribe"]
    if os.geteuid() == 0:
        command.append("--allow-run-as-root")
    for name, value in {"pml": "ob1", "btl": "self,vader", "mpi_yield_when_idle": "0"}.items():
        command += ["--mca", name, value]
    for cpu in cpus:
        command += ["-n", 1, "taskset", "--cpu-list", cpu, *program, ":"]
    return command[:-1]


def measure_grid(
    arguments: argparse.Namespace, unisono: Path, cpus: Sequence[int]
) -> tuple[list[Cell], str]:
    """Alternates between the sides, so that both meet the same noise. Also names the MPI."""
    peer = harness.build_peer("mpicc", "mpi_peer")
    cells: dict[tuple[str, int], Cell] = {}
    library = ""
    for repeat in range(arguments.repeats):
        for collective in arguments.collectives:
            print(f"{collective}, run {repeat + 1} of {arguments.repeats}", file=sys.stderr)
            ours = harness.bench_command(unisono, collective, arguments.sizes)
            ours += ["--ranks", arguments.ranks]
            if collective == "broadcast":
                # MPI has no other form, and its root would be spared a copy.
                ours.append("--in-place")
            heap = harness.measure(ours, arguments.timeout)
            theirs = mpi_command(cpus, [peer, collective, *(result.step() for result in heap)])
            for result, mpi in zip(heap, harness.measure(theirs, arguments.timeout), strict=True):
                new = Cell(collective, result.size, result.label)
                cell = cells.setdefault((collective, result.size), new)
                cell.heap_us.append(result.time_us)
                cell.mpi_us.append(mpi.time_us)
                library = mpi.label
            if arguments.shared:
                for result in harness.measure([*ours, "--buffers", "shared"], arguments.timeout):
                    cells[collective, result.size].shared_us.append(result.time_us)
    return list(cells.values()), library


def print_grid(cells: Sequence[Cell], shared: bool) -> None:
    rows = [["collective", "size", "algorithm", "MPI us", "heap us", "ratio"]]
    rows[0] += ["shared us", "ratio"] if shared else []
    for cell in cells:
        row = [cell.collective, harness.format_size(cell.size), cell.algorithm]
        row.append(f"{median(cell.mpi_us):.2f}")
        for times_us in filter(None, (cell.heap_us, cell.shared_us)):
            row += [f"{median(times_us):.2f}", f"{cell.speedup(times_us):.2f}"]
        rows.append(row)
    harness.print_table(rows)

    print("\nGeometric means of MPI's time over Unisono's")
    for name in [*dict.fromkeys(cell.collective for cell in cells), "all"]:
        chosen = [cell for cell in cells if name in (cell.collective, "all")]
        line = f"  {name:<15}heap {geometric_mean(c.speedup(c.heap_us) for c in chosen):.2f}"
        if shared:
            line += f"  shared {geometric_mean(c.speedup(c.shared_us) for c in chosen):.2f}"
        print(line)


def main() -> None:
    arguments = parse_arguments()
    cpus = choose_cpus(arguments.ranks)
    unisono = harness.find_unisono(arguments.unisono)
    cells, library = measure_grid(arguments, unisono, cpus)

    print(f"Unisono and {library}: {arguments.ranks} ranks on CPUs {cpus}\n")
    print_grid(cells, arguments.shared)
    speedup = geometric_mean(cell.speedup(cell.heap_us) for cell in cells)
    target = Target("heap buffers over MPI, geometric mean", speedup, TARGET_SPEEDUP, "x")
    whole = sorted(arguments.sizes) == SIZES and set(arguments.collectives) == set(COLLECTIVES)
    record: dict[str, object] = {
        "system": harness.run([unisono, "info"], arguments.timeout).splitlines(),
        "peer": library,
        "cpus": cpus,
        "cells": [asdict(cell) for cell in cells],
    }
    harness.conclude([target], whole, arguments.output, record)


if __name__ == "__main__":
    harness.exit_after(main)
