#!/usr/bin/env python3
"""Measures compressed calls against uncompressed ones, and codecs alone. The links need root."""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from random import sample
from statistics import median

import contenders
import harness
from contenders import Seat
from harness import MIB, Target
from namespaces import two_hosts
from parts import Part, alternate, offer_parts, rounds, run_parts

SIZES = [1024, 64 * 1024, MIB, 8 * MIB, 64 * MIB]
LARGE = 64 * MIB
COLLECTIVES = ["all-reduce", "reduce-scatter", "all-gather", "all-to-all"]
TARGET_GAIN = 6.0
TARGET_PERCENT_SLOWER = 5.0
CODECS = {
    "sdp4bit": ["quantBits=4", "groupCount=128", "hadamard=true"],
    "taco": [],
    "zfp": ["rate=8"],
    "dietgpu": [],
}
TARGET_GB_PER_S = {"sdp4bit": 8.0, "taco": 8.0, "dietgpu": 1.5}


def parse_arguments() -> argparse.Namespace:
    parser = harness.argument_parser(__doc__, "compression", SIZES, timeout=120)
    offer_parts(parser, PARTS)
    return parser.parse_args()


def policy(codec: str, is_tuned: bool) -> Path:
    """Every call of any size may use `codec`."""
    lines = ["[runtime]", "compression_threshold_bytes = 0"]
    lines += ["[autotune]", f"enabled = {json.dumps(is_tuned)}"]
    for collective in COLLECTIVES:
        lines += [f"[normal.{collective.replace('-', '_')}.default]", f'compressor = "{codec}"']
        lines += [f"config.{key}" for key in CODECS[codec]]
    harness.BUILD.mkdir(parents=True, exist_ok=True)
    path = harness.BUILD / f"{codec}-{'tuned' if is_tuned else 'forced'}.toml"
    path.write_text("\n".join(lines) + "\n")
    return path


def milliseconds(arguments: argparse.Namespace, seats: list[Seat], bench: list[object]) -> float:
    [result] = contenders.unisono(seats, [*bench, "-n", 1, "-w", 0], arguments.timeout)
    return result.time_us / 1e3


def link(rate: str, layouts: list[int], arguments: argparse.Namespace) -> Part:
    table, targets, samples = [["ranks", "type", "call", "plain ms", "4 bits ms", "gain"]], [], {}
    cases = [(1, "f32"), (1, "bf16"), *((each, "f32") for each in layouts)]
    with two_hosts() as hosts:
        for host in hosts:
            host.limit_link(rate)
        for (each, data_type), collective in ((it, call) for it in cases for call in COLLECTIVES):
            seats = [Seat(host) for host in hosts for _ in range(each)]
            plain = [
                *harness.bench_command(arguments.unisono, collective, [LARGE]),
                "-d",
                data_type,
            ]
            benches = {"plain": plain, "4 bits": [*plain, "--config", policy("sdp4bit", False)]}
            sides: dict[str, Callable[[], float]] = {
                side: partial(milliseconds, arguments, seats, it) for side, it in benches.items()
            }
            name = f"{collective} of {data_type} by {each}+{each} ranks"
            times = samples[name] = alternate(name, arguments.repeats, sides)
            before, after = median(times["plain"]), median(times["4 bits"])
            figures = [f"{before:.1f}", f"{after:.1f}", f"{before / after:.2f}"]
            table.append([f"{each}+{each}", data_type, collective, *figures])
            if (rate, data_type) == ("1gbit", "f32"):
                targets.append(Target(name, before / after, TARGET_GAIN, "x"))
    return Part(f"{harness.format_size(LARGE)} on a link of {rate}", table, targets, samples)


def shared_memory(arguments: argparse.Namespace) -> Part:
    # The control repeats the plain runs, and so shows how much of a difference is noise.
    others = {"control": "none", **{codec: str(policy(codec, True)) for codec in CODECS}}
    policies = {"none": "none", **others}
    table, samples = [["call", "size", "plain us", *(f"{it} %" for it in others)]], {}
    worst = -100.0
    for collective in COLLECTIVES:
        bench = harness.bench_command(arguments.unisono, collective, arguments.sizes)
        runs: dict[str, list[list[harness.Result]]] = {name: [] for name in policies}
        for _ in rounds(collective, arguments.repeats):
            for name, path in sample(list(policies.items()), len(policies)):
                runs[name].append(harness.measure([*bench, "--config", path], arguments.timeout))
        for index, size in enumerate(arguments.sizes):
            results = {name: [run[index] for run in runs[name]] for name in policies}
            times = {name: median(it.time_us for it in results[name]) for name in policies}
            slower = {name: 100 * (times[name] / times["none"] - 1) for name in others}
            worst = max(worst, *(slower[codec] for codec in CODECS))
            marks = {
                it: "*" if any("shot" in r.label for r in results[it]) else "" for it in others
            }
            cells = [f"{slower[name]:+.1f}{marks[name]}" for name in others]
            table.append([collective, harness.format_size(size), f"{times['none']:.1f}", *cells])
        samples[collective] = {name: [list(map(asdict, it)) for it in runs[name]] for name in runs}
    target = Target("a tuned codec's cost, at worst", worst, TARGET_PERCENT_SLOWER, "%", True)
    title = "Extra time of 2 ranks on one host with a codec and tuning (*: it was used in some run)"
    return Part(title, table, [target], samples)


def codecs(arguments: argparse.Namespace) -> Part:
    table, targets, samples = (
        [["codec", "type", "ratio", "squared error", "encode", "decode"]],
        [],
        {},
    )
    for codec, keys in CODECS.items():
        data_type = "bf16" if codec == "dietgpu" else "f32"
        check = [
            arguments.unisono,
            "codec",
            "check",
            codec,
            *keys,
            "--datatype",
            data_type,
            "--json",
        ]
        runs = samples[codec] = [
            json.loads(harness.run(check, arguments.timeout))["measured"]
            for _ in rounds(codec, arguments.repeats)
        ]
        ratio, error = runs[0]["ratio"], runs[0]["squared_error"]
        speeds = {
            way: median(run[f"{way}_gb_per_s"] for run in runs) for way in ("encode", "decode")
        }
        table.append([codec, data_type, f"{ratio:.2f}", f"{error:.1e}"])
        table[-1] += [f"{speed:.1f}" for speed in speeds.values()]
        if bound := TARGET_GB_PER_S.get(codec):
            targets += [Target(f"{codec}, {way}", it, bound, " GB/s") for way, it in speeds.items()]
    return Part("One core, 256 MiB of normal values, in GB/s of raw bytes", table, targets, samples)


PARTS: dict[str, Callable[[argparse.Namespace], Part]] = {
    "slow": partial(link, "1gbit", [2]),
    "fast": partial(link, "10gbit", []),
    "shared": shared_memory,
    "codecs": codecs,
}


def main() -> None:
    arguments = parse_arguments()
    arguments.unisono = harness.find_unisono(arguments.unisono)
    run_parts(PARTS, arguments, sorted(arguments.sizes) == SIZES)


if __name__ == "__main__":
    harness.exit_after(main)
