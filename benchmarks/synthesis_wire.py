#!/usr/bin/env python3
"""Runs synthesized schedules on six network namespaces with unequal links. That needs root."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import contenders
import harness
from contenders import Seat
from harness import MIB, BenchmarkError, Target
from namespaces import Host, mesh

# In Mbit/s each way. The hosts 0 to 5 form a ring, so that ring algorithms need no routing.
LINKS = {
    (0, 1): 100,
    (1, 2): 40,
    (2, 3): 80,
    (3, 4): 50,
    (4, 5): 100,
    (0, 5): 30,
    (0, 3): 60,
    (1, 4): 20,
    (2, 5): 70,
}
RANKS = 6
IPERF_SECONDS = 1
# An assumption: a veth has none, but the receiver must be woken.
LATENCY_US = 100
COLLECTIVES = ["all-gather", "reduce-scatter", "all-reduce"]
ALGORITHMS = ["one-phase", "two-phase", "ring", "tree", "halving-doubling", "recursive-doubling"]
ALGORITHMS += ["hierarchical", "hierarchical-small", "hierarchical-doubling"]
# There are more ranks than cores, and one that spins would hold up the others.
MPI_TUNING = {"mpi_yield_when_idle": "1"}
TARGET_PERCENT_OFF = 15.0
SIZE = 3 * MIB // 2
FOLDER = harness.BUILD / "synthesis_wire"
TOPOLOGY = FOLDER / "mesh.toml"
SYNTHESIZED = "synthesized"


def parse_arguments() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__, "synthesis_wire", [SIZE], timeout=120)
    add = parser.add_argument
    add("--collectives", nargs="+", choices=COLLECTIVES, default=COLLECTIVES, help="only these")
    add("--python", type=Path, help="a Python that has PyTorch (default: leave Gloo out)")
    add("--alone", action="store_true", help="time only the synthesized schedules")
    arguments = parser.parse_args()
    if any(size % (4 * RANKS) for size in arguments.sizes):
        parser.error(f"a size must be a multiple of {4 * RANKS}, such as 1536K or 6M")
    return arguments


def measure_goodput(hosts: Sequence[Host], timeout: float) -> float:
    """The part of a link's rate that TCP delivers while both ways are busy: the links' median."""
    print("iperf3 on each link", file=sys.stderr)
    return median(
        contenders.iperf([hosts[a], hosts[b]], IPERF_SECONDS, timeout) * 8 / (rate * 1e6)
        for (a, b), rate in LINKS.items()
    )


def save_topology(goodput: float) -> None:
    links = [
        f"  {{ a = {a}, b = {b}, gb_per_s = {rate * goodput / 8e3:.6f},"
        f' latency_us = {LATENCY_US}, label = "{rate} Mbit/s" }},\n'
        for (a, b), rate in LINKS.items()
    ]
    FOLDER.mkdir(parents=True, exist_ok=True)
    TOPOLOGY.write_text(f"ranks = {RANKS}\nlinks = [\n{''.join(links)}]\n")


def synthesize(arguments: argparse.Namespace, collective: str, size: int) -> tuple[Path, float]:
    """The schedule's file, and its predicted microseconds."""
    path = FOLDER / f"{collective}-{size}.json"
    command = [arguments.unisono, "synth", TOPOLOGY, "--collective", collective]
    report = harness.run([*command, "--size", size, "--json", "-o", path], arguments.timeout)
    return path, json.loads(report)["time_us"]


def built_in(arguments: argparse.Namespace, collective: str) -> list[str]:
    """The algorithms that do it with a rank on each host."""
    trial = [arguments.unisono, "convert", "--collective", collective, "-o", FOLDER / "trial.json"]
    able = []
    for name in ALGORITHMS:
        try:
            harness.run([*trial, "--ranks", "+".join("1" * RANKS), "--algorithm", name], 20)
            able.append(name)
        except BenchmarkError as error:
            if f"algorithm has no {collective}" not in str(error):
                raise
    return able


def race(
    arguments: argparse.Namespace, seats: Sequence[Seat], collective: str, size: int, schedule: Path
) -> dict[str, float]:
    """The microseconds of all but Gloo. A batch is one call, so that no two overlap."""
    bench = [*harness.bench_command(arguments.unisono, collective, [size]), "-w", 0, "-n", 1]
    choices: dict[str, list[object]] = {SYNTHESIZED: ["--schedule", schedule]}
    if not arguments.alone:
        choices |= {name: ["--algorithm", name] for name in built_in(arguments, collective)}
    times = {}
    for name, choice in choices.items():
        print(f"{collective}, {name}", file=sys.stderr)
        [result] = contenders.unisono(seats, [*bench, *choice], arguments.timeout)
        times[name] = result.time_us
    if not arguments.alone:
        print(f"{collective}, Open MPI", file=sys.stderr)
        peer, steps = harness.build_peer("mpicc", "mpi_peer"), [f"{size}:1:1"]
        [[result]] = contenders.open_mpi(
            seats, peer, steps, arguments.timeout, collective, [MPI_TUNING]
        )
        times[result.label] = result.time_us
    return times


def report(title: str, predicted_us: float, times: dict[str, float]) -> list[Target]:
    """Prints one race, and returns its targets."""
    ours = times[SYNTHESIZED]
    rows = sorted({"predicted": predicted_us, **times}.items(), key=lambda row: row[1])
    print(f"\n{title}\n")
    cells = [[name, f"{us / 1e3:.1f}", f"{us / ours:.2f}"] for name, us in rows]
    harness.print_table([["", "ms", "ratio"], *cells])
    off = 100 * abs(ours / predicted_us - 1)
    targets = [Target(f"{title}, off its prediction", off, TARGET_PERCENT_OFF, "%", True)]
    if others := [(us, name) for name, us in times.items() if name != SYNTHESIZED]:
        us, name = min(others)
        targets.append(Target(f"{title}, speed over the next best ({name})", us / ours, 1.0, "x"))
    return targets


def main() -> None:
    arguments = parse_arguments()
    arguments.unisono = harness.find_unisono(arguments.unisono)
    cases = [(collective, size) for collective in arguments.collectives for size in arguments.sizes]
    with mesh(LINKS) as hosts:
        goodput = measure_goodput(hosts, arguments.timeout)
        save_topology(goodput)
        found = {case: synthesize(arguments, *case) for case in cases}
        seats = [Seat(host) for host in hosts]
        times = {case: race(arguments, seats, *case, found[case][0]) for case in cases}
        if arguments.python and not arguments.alone:
            # One job does all, since PyTorch is slow to start.
            print("Gloo", file=sys.stderr)
            steps = [word for collective, size in cases for word in (collective, f"{size}:0:1")]
            results = contenders.gloo(seats, arguments.python, steps, arguments.timeout)
            for case, result in zip(cases, results, strict=True):
                times[case][result.label] = result.time_us

    print(f"TCP delivers {goodput:.1%} of a link's rate, which {TOPOLOGY} has as its speed.")
    targets, races = [], {}
    for case in cases:
        title, predicted_us = f"{case[0]} of {harness.format_size(case[1])}", found[case][1]
        targets += report(title, predicted_us, times[case])
        races[title] = {"predicted_us": predicted_us, "times_us": times[case]}
    has_all = bool(arguments.python) and not arguments.alone
    whole = has_all and set(arguments.collectives) == set(COLLECTIVES)
    system = harness.run([arguments.unisono, "info"], arguments.timeout).splitlines()
    record = {"system": system, "goodput": goodput, "races": races}
    harness.conclude(targets, whole, arguments.output, record)


if __name__ == "__main__":
    harness.exit_after(main)
