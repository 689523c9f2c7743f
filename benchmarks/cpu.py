#!/usr/bin/env python3
"""Compares Unisono with the best of Open MPI 4.1, Open MPI 5 and Intel MPI on one host, in f32."""

import argparse
import math
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

import harness
import mpi_peers
from harness import KIB, MIB, BenchmarkError, Result, Target
from mpi_peers import PEERS, Seating

COLLECTIVES = ["all-reduce", "all-gather", "reduce-scatter", "all-to-all", "broadcast"]
SIZES = [64, KIB, 32 * KIB, MIB, 16 * MIB, 128 * MIB]
MODES = {
    "plain": "inputs left alone between calls",
    "rewritten": "inputs rewritten before each call",
    "crowded": "two ranks for each core",
}


@dataclass
class Cell:
    """One collective at one size, with a time from each run."""

    collective: str
    size: int
    algorithm: str = ""
    heap_us: list[float] = field(default_factory=list)
    shared_us: list[float] = field(default_factory=list)
    peers_us: dict[str, list[float]] = field(default_factory=dict)

    def best_peer(self) -> str:
        return min(self.peers_us, key=lambda peer: median(self.peers_us[peer]))

    def best_us(self) -> float:
        return median(self.peers_us[self.best_peer()])

    def speedup(self) -> float:
        return self.best_us() / median(self.heap_us)

    def shared_speedup(self) -> float:
        return self.best_us() / median(self.shared_us)


def mean_speedup(cells: Iterable[Cell]) -> float:
    return geometric_mean(cell.speedup() for cell in cells)


def parse_arguments() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__, "cpu", SIZES, timeout=120)
    add = parser.add_argument
    add("--ranks", type=harness.positive, default=2, help="(default: 2)")
    add("--repeats", type=harness.positive, default=3, help="runs of each side (default: 3)")
    add("--collectives", nargs="+", choices=COLLECTIVES, default=COLLECTIVES, help="only these")
    add("--modes", nargs="+", choices=list(MODES), default=list(MODES), help="only these")
    add("--peers", nargs="+", choices=list(PEERS), default=list(PEERS), help="only these")
    add("--mpi", type=Path, default=mpi_peers.FOLDER, help="holds `openmpi5` and `intel`")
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


def seat(mode: str, ranks: int) -> Seating:
    if mode == "crowded":
        cores = max(2, ranks // 2)
        return Seating(2 * cores, choose_cpus(cores))
    return Seating(ranks, choose_cpus(ranks))


@dataclass
class Contest:
    """The runs of one mode."""

    arguments: argparse.Namespace
    unisono: Path
    programs: dict[str, Path]
    """The peer's program for each library."""
    mode: str
    seating: Seating
    versions: dict[str, str] = field(default_factory=dict)

    def iterations(self, size: int) -> int:
        """A batch moves about the same at any size, counting a call's latency as so many bytes."""
        latency = 128 * KIB if self.seating.is_crowded else 32 * KIB
        return math.ceil(32 * MIB / (size + latency))

    def flags(self) -> list[str]:
        return ["--rewrite"] if self.mode == "rewritten" else []

    def time_ours(self, cell: Cell, *flags: str) -> Result:
        calls = self.iterations(cell.size)
        bench = harness.bench_command(self.unisono, cell.collective, [cell.size])
        bench += ["--ranks", self.seating.ranks, "-n", calls, "-w", calls // 2, *self.flags()]
        if cell.collective == "broadcast":
            # MPI has no other form, and its root would be spared a copy.
            bench.append("--in-place")
        command = [*self.seating.confinement(), *bench, *flags]
        return harness.measure(command, self.arguments.timeout)[0]

    def time_peer(self, name: str, steps: Sequence[tuple[Cell, Result]]) -> None:
        peer = PEERS[name]
        program: list[object] = [self.programs[peer.library], *self.flags()]
        program += [word for cell, ours in steps for word in (cell.collective, ours.step())]
        command = peer.command(self.arguments.mpi, self.seating, program)
        results = harness.measure(command, self.arguments.timeout)
        for (cell, _), result in zip(steps, results, strict=True):
            cell.peers_us.setdefault(name, []).append(result.time_us)
            self.versions[name] = result.label

    def time_all(self, cells: Sequence[Cell]) -> None:
        steps = []
        for cell in cells:
            ours = self.time_ours(cell)
            cell.algorithm = ours.label
            cell.heap_us.append(ours.time_us)
            steps.append((cell, ours))
            if self.mode != "crowded" and cell.collective == "all-reduce" and cell.size >= MIB:
                cell.shared_us.append(self.time_ours(cell, "--buffers", "shared").time_us)
        for name in self.arguments.peers:
            self.time_peer(name, steps)

    def runs(self) -> Iterator[list[Cell]]:
        """The cells after each run."""
        arguments = self.arguments
        cells = [Cell(name, size) for name in arguments.collectives for size in arguments.sizes]
        for repeat in range(arguments.repeats):
            start = time.monotonic()
            # The sides take short turns, since a virtual machine's cores move every few seconds.
            for name in arguments.collectives:
                self.time_all([cell for cell in cells if cell.collective == name])
            run = f"{self.mode}, run {repeat + 1} of {arguments.repeats}"
            print(f"{run}: {time.monotonic() - start:.0f} s", file=sys.stderr)
            yield cells


def print_grid(cells: Sequence[Cell]) -> None:
    rows = [["collective", "size", "algorithm", "best peer", "us", "heap us", "ratio"]]
    rows[0] += ["shared us", "ratio"]
    for cell in cells:
        row = [cell.collective, harness.format_size(cell.size), cell.algorithm, cell.best_peer()]
        figures = [cell.best_us(), median(cell.heap_us), cell.speedup()]
        figures += [median(cell.shared_us), cell.shared_speedup()] if cell.shared_us else []
        row += [f"{figure:.2f}" for figure in figures]
        rows.append(row + [""] * (len(rows[0]) - len(row)))
    harness.print_table(rows)
    print(f"\nGeometric mean {mean_speedup(cells):.2f}, worst {min(map(Cell.speedup, cells)):.2f}")


def targets(cells: Sequence[Cell]) -> list[Target]:
    found = [
        Target("heap buffers over the best MPI, geometric mean", mean_speedup(cells), 1.6, "x"),
        Target("the same in the worst cell", min(map(Cell.speedup, cells)), 0.85, "x"),
    ]
    if shared := [cell.shared_speedup() for cell in cells if cell.shared_us]:
        found.append(Target("all-reduce on allocated buffers, worst size", min(shared), 2, "x"))
    return found


def main() -> None:
    arguments = parse_arguments()
    seatings = {mode: seat(mode, arguments.ranks) for mode in arguments.modes}
    libraries = {PEERS[name].library: PEERS[name] for name in arguments.peers}
    programs = {library: peer.build(arguments.mpi) for library, peer in libraries.items()}
    unisono = harness.find_unisono(arguments.unisono)

    system = harness.run([unisono, "info"], arguments.timeout).splitlines()
    modes: dict[str, object] = {}
    record: dict[str, object] = {"system": system, "modes": modes}
    verdicts: list[Target] = []
    for mode, seating in seatings.items():
        contest = Contest(arguments, unisono, programs, mode, seating)
        for cells in contest.runs():
            found = {"peers": contest.versions, "cells": [asdict(cell) for cell in cells]}
            modes[mode] = {**asdict(seating), **found}
            # So that an interruption loses only the run that it cuts short.
            harness.save([], False, arguments.output, record)
        print(f"\n{seating.ranks} ranks on CPUs {seating.cpus}: {MODES[mode]}\n")
        print_grid(cells)
        verdicts += targets(cells) if mode == "plain" else []

    asked = (arguments.sizes, arguments.collectives, arguments.peers)
    whole = list(map(set, asked)) == [set(SIZES), set(COLLECTIVES), set(PEERS)]
    harness.conclude(verdicts, whole, arguments.output, record)


if __name__ == "__main__":
    harness.exit_after(main)
