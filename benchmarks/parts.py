"""Runs a benchmark that has several parts, each of which compares some sides."""

import argparse
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass

import harness
from harness import Target


@dataclass
class Part:
    """What one part found."""

    title: str
    table: list[list[str]]
    targets: list[Target]
    samples: Mapping[str, object]


Parts = Mapping[str, Callable[[argparse.Namespace], Part]]


def offer_parts(parser: argparse.ArgumentParser, parts: Parts) -> None:
    add = parser.add_argument
    add("--parts", nargs="+", choices=list(parts), default=list(parts), help="only these")
    add("--repeats", type=harness.positive, default=3, help="timed runs of each side (default: 3)")


def rounds(name: str, repeats: int) -> Iterator[None]:
    for repeat in range(repeats):
        print(f"{name}, run {repeat + 1} of {repeats}", file=sys.stderr)
        yield


def alternate(
    name: str, repeats: int, sides: Mapping[str, Callable[[], float]]
) -> dict[str, list[float]]:
    """Takes turns between the sides, so that all meet the same noise."""
    samples: dict[str, list[float]] = {side: [] for side in sides}
    for _ in rounds(name, repeats):
        for side, measure in sides.items():
            samples[side].append(measure())
    return samples


def run_parts(parts: Parts, arguments: argparse.Namespace, is_usual: bool, **more: object) -> None:
    """Runs those that were asked for. `is_usual` says that no other argument has cut them down."""
    found: dict[str, Part] = {}
    for name in arguments.parts:
        found[name] = parts[name](arguments)
        print(f"\n{found[name].title}\n")
        harness.print_table(found[name].table)
    targets = [target for part in found.values() for target in part.targets]
    record = {**more, "parts": {name: asdict(part) for name, part in found.items()}}
    harness.conclude(targets, is_usual and found.keys() == parts.keys(), arguments.output, record)
