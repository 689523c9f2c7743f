#!/usr/bin/env python3
"""Prints the tables of docs/performance.md and draws its plots, from saved results.

It needs matplotlib. It reads cpu*.json, gpu.json and scale.txt, and repeats any other *.txt.
"""

import argparse
import sys
from pathlib import Path

import harness
import plots
import records
import tables
from harness import BenchmarkError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("results", type=Path, help="the folder where reproduce.py has saved them")
    add("--plots", type=Path, help="where to put the plots (default: beside the results)")
    arguments = parser.parse_args()

    found = records.load(arguments.results)
    sections = list(tables.all_of(found))
    for path in sorted(arguments.results.glob("*.txt")):
        if path.stem not in ("gpu", "scale") and not path.stem.startswith("cpu"):
            sections.append(f"## {path.stem}\n\n{path.read_text().strip()}")
    if not sections:
        raise BenchmarkError(f"there are no results in {arguments.results}")
    print("\n\n".join(sections))

    folder = arguments.plots or arguments.results
    folder.mkdir(parents=True, exist_ok=True)
    for path in plots.draw(found, folder):
        print(f"Drew {path}", file=sys.stderr)


if __name__ == "__main__":
    harness.exit_after(main)
