#!/usr/bin/env python3
"""Measures all-reduce between two network namespaces, and start-up. The namespaces need root."""

import argparse
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import contenders
import harness
from contenders import Seat
from cpu import choose_cpus
from harness import MIB, Target
from namespaces import Host, add_link, two_hosts
from parts import Part, alternate, offer_parts, rounds, run_parts

SIZES = [64 * 4**power for power in range(11)] + [128 * MIB]
LARGE = 64 * MIB
LINK_RATE, FLOW_RATE = "1gbit", "500mbit"
TARGET_PERCENT_OF_LINK = 95.0
SECOND_LINK_RATE = "500mbit"
TARGET_PERCENT_OF_LINKS = 90.0
STREAMS = ["1", "2", "4", "8", "default"]
STARTUP_TARGETS_MS = {8: 50.0, 256: 5000.0}
IPERF_SECONDS = 3
# Gloo takes up to milliseconds for a call of any size, so it is spared the longest batches.
MOST_GLOO_CALLS = 100


def parse_arguments() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__, "network", SIZES, timeout=120)
    add = parser.add_argument
    offer_parts(parser, PARTS)
    add("--python", type=Path, help="a Python that has PyTorch (default: leave Gloo out)")
    add("--large", type=harness.byte_size, default=LARGE, help="on limited links (default: 64M)")
    return parser.parse_args()


def large_rate(
    arguments: argparse.Namespace, seats: Sequence[Seat], data_type: str, streams: str = "default"
) -> float:
    """Size over time, which between two hosts is what must cross the link each way."""
    bench = harness.bench_command(arguments.unisono, "all-reduce", [arguments.large])
    settings = {} if streams == "default" else {"UNISONO_TCP_STREAMS": streams}
    [result] = contenders.unisono(seats, [*bench, "-d", data_type], arguments.timeout, settings)
    return result.size / result.time_us * 1e6


def megabits(rates: Sequence[float]) -> str:
    return f"{median(rates) * 8 / 1e6:.0f}"


def against_iperf(rates: Mapping[str, list[float]]) -> tuple[list[list[str]], dict[str, float]]:
    percent = {name: 100 * median(rates[name]) / median(rates["iperf3"]) for name in rates}
    table = [["", "Mbit/s each way", "% of iperf3"]]
    table += [[name, megabits(rates[name]), f"{percent[name]:.1f}"] for name in rates]
    return table, percent


def shaped(arguments: argparse.Namespace) -> Part:
    types = ["f32", "bf16"]
    with two_hosts() as hosts:
        for host in hosts:
            host.limit_link(LINK_RATE)
        seats = [Seat(host) for host in hosts for _ in range(2)]
        sides = {"iperf3": partial(contenders.iperf, hosts, IPERF_SECONDS, arguments.timeout)}
        sides |= {name: partial(large_rate, arguments, seats, name) for name in types}
        rates = alternate("shaped", arguments.repeats, sides)
    table, percent = against_iperf(rates)
    targets = [
        Target(f"{name} against iperf3", percent[name], TARGET_PERCENT_OF_LINK, "%")
        for name in types
    ]
    title = f"{harness.format_size(arguments.large)} by 2+2 ranks on a link of {LINK_RATE}"
    return Part(title, table, targets, rates)


def iperf_on_all(links: Sequence[Sequence[Host]], timeout: float) -> float:
    """What the links carry each way together. Each has the processors to itself, in turn."""
    return sum(contenders.iperf(link, IPERF_SECONDS, timeout) for link in links)


def striped(arguments: argparse.Namespace) -> Part:
    with two_hosts() as hosts:
        links = [hosts, add_link(hosts)]
        for link, rate in zip(links, [LINK_RATE, SECOND_LINK_RATE], strict=True):
            for end in link:
                end.limit_link(rate)
        seats = [Seat(hosts[0])] * 3 + [Seat(hosts[1])] * 2
        sides = {"iperf3": partial(iperf_on_all, links, arguments.timeout)}
        sides["f32"] = partial(large_rate, arguments, seats, "f32")
        rates = alternate("striped", arguments.repeats, sides)
    table, percent = against_iperf(rates)
    target = Target("two links against iperf3", percent["f32"], TARGET_PERCENT_OF_LINKS, "%")
    size = harness.format_size(arguments.large)
    title = f"{size} by 3+2 ranks on links of {LINK_RATE} and {SECOND_LINK_RATE}"
    return Part(title, table, [target], rates)


def unshaped(arguments: argparse.Namespace) -> Part:
    peer, timeout = harness.build_peer("mpicc", "mpi_peer"), arguments.timeout
    bench = harness.bench_command(arguments.unisono, "all-reduce", arguments.sizes)
    times: dict[str, list[list[float]]] = {}
    with two_hosts() as hosts:
        seats = [Seat(host, cpu) for host, cpu in zip(hosts, choose_cpus(2), strict=True)]
        for _ in rounds("unshaped", arguments.repeats):
            ours = contenders.unisono(seats, bench, timeout)
            mpi = contenders.open_mpi(seats, peer, [result.step() for result in ours], timeout)
            runs = {"Unisono": ours, **{f"MPI {tuning}": run for tuning, run in enumerate(mpi)}}
            peers = [mpi[0][0].label]
            if arguments.python:
                # Gloo works only in place, so that is how Unisono meets it.
                runs["in place"] = contenders.unisono(seats, [*bench, "--in-place"], timeout)
                steps = [shortened(result).step() for result in ours]
                runs["Gloo"] = contenders.gloo(seats, arguments.python, steps, timeout)
                peers.append(runs["Gloo"][0].label)
            for name, results in runs.items():
                times.setdefault(name, []).append([result.time_us for result in results])

    medians = {name: list(map(median, zip(*times[name], strict=True))) for name in times}
    tuned = [medians[name] for name in medians if name.startswith("MPI")]
    medians["MPI"] = list(map(min, zip(*tuned, strict=True)))
    columns = [["size", *(harness.format_size(result.size) for result in ours)]]
    targets = []
    for own, name in [("Unisono", "MPI"), ("in place", "Gloo")][: len(peers)]:
        ratios = [theirs / us for theirs, us in zip(medians[name], medians[own], strict=True)]
        columns += [[f"{it} us", *(f"{us:.1f}" for us in medians[it])] for it in (own, name)]
        columns.append(["ratio", *(f"{ratio:.2f}" for ratio in ratios)])
        targets.append(Target(f"{name}'s time over Unisono's, at worst", min(ratios), 1.0, "x"))
    title = f"f32 by 1+1 ranks with a core each, against {' and '.join(peers)}"
    return Part(title, list(map(list, zip(*columns, strict=True))), targets, times)


def shortened(result: harness.Result) -> harness.Result:
    iterations = min(result.iterations, MOST_GLOO_CALLS)
    return replace(result, iterations=iterations, warmup=min(result.warmup, iterations))


def streams(arguments: argparse.Namespace) -> Part:
    with two_hosts() as hosts:
        for host in hosts:
            host.limit_flows(FLOW_RATE)
        seats = [Seat(host) for host in hosts]
        iperf = partial(contenders.iperf, hosts, IPERF_SECONDS, arguments.timeout)
        sides = {f"iperf3, {count}": partial(iperf, count) for count in (1, 4)}
        for count in STREAMS:
            sides[f"Unisono, {count}"] = partial(large_rate, arguments, seats, "f32", count)
        rates = alternate("streams", arguments.repeats, sides)
    table = [["streams", "Mbit/s each way"], *([name, megabits(rates[name])] for name in rates)]
    title = f"{harness.format_size(arguments.large)} by 1+1 ranks, each flow capped at {FLOW_RATE}"
    return Part(title, table, [], rates)


def startup(arguments: argparse.Namespace) -> Part:
    program = harness.build_program("example", "startup")

    def milliseconds(ranks: int) -> float:
        launch = [arguments.unisono, "run", "--ranks", ranks, "--", program]
        launched = time.time()
        return (max(map(float, harness.run(launch, arguments.timeout).split())) - launched) * 1e3

    sides = {str(ranks): partial(milliseconds, ranks) for ranks in STARTUP_TARGETS_MS}
    times = alternate("startup", arguments.repeats, sides)
    table = [["ranks", "ms"], *([ranks, f"{median(times[ranks]):.1f}"] for ranks in times)]
    targets = [
        Target(f"starting {ranks} ranks", median(times[str(ranks)]), bound, " ms", True)
        for ranks, bound in STARTUP_TARGETS_MS.items()
    ]
    return Part(
        "From the launch until all local ranks have passed a barrier", table, targets, times
    )


PARTS = {
    "shaped": shaped,
    "striped": striped,
    "unshaped": unshaped,
    "streams": streams,
    "startup": startup,
}


def main() -> None:
    arguments = parse_arguments()
    arguments.unisono = harness.find_unisono(arguments.unisono)
    usual_sizes = sorted(arguments.sizes) == SIZES and arguments.large == LARGE
    system = harness.run([arguments.unisono, "info"], arguments.timeout).splitlines()
    run_parts(PARTS, arguments, usual_sizes and arguments.python is not None, system=system)


if __name__ == "__main__":
    harness.exit_after(main)
