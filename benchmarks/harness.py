"""What the benchmarks share: building, running under a timeout, and reporting."""

import argparse
import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "benchmarks" / "peers"
BUILD = ROOT / "target" / "benchmarks"

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
UNITS = {"G": GIB, "M": MIB, "K": KIB}
BUILD_TIMEOUT = 900.0


class BenchmarkError(Exception):
    """A program was missing, failed, ran out of time or got a wrong result."""


@dataclass(frozen=True)
class Result:
    """One line that `unisono bench --json` or a peer printed."""

    size: int
    time_us: float
    label: str
    """Unisono's algorithm, or the name of the peer."""
    warmup: int
    iterations: int

    def step(self) -> str:
        """The argument that makes a peer repeat this measurement."""
        return f"{self.size}:{self.warmup}:{self.iterations}"


@dataclass(frozen=True)
class Target:
    """A bound, and the figure that was measured against it."""

    name: str
    measured: float
    bound: float
    unit: str
    is_upper_bound: bool = False

    @property
    def met(self) -> bool:
        return self.measured < self.bound if self.is_upper_bound else self.measured >= self.bound

    def __str__(self) -> str:
        relation = "under" if self.is_upper_bound else "at least"
        return (
            f"{'met   ' if self.met else 'MISSED'} {self.name}: {self.measured:.2f}{self.unit}"
            f" ({relation} {self.bound:g}{self.unit})"
        )


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def byte_size(text: str) -> int:
    digits = text.upper().removesuffix("IB").removesuffix("B")
    unit = UNITS.get(digits[-1:], 1)
    return positive(digits if unit == 1 else digits[:-1]) * unit


def format_size(size: int) -> str:
    for letter, unit in UNITS.items():
        if size % unit == 0:
            return f"{size // unit} {letter}iB"
    return f"{size} B"


def argument_parser(
    description: str | None, name: str, sizes: Sequence[int], timeout: float
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--unisono", type=Path, help="the unisono binary (default: build it with cargo)")
    add("--sizes", type=byte_size, nargs="+", default=sizes, help="only these, such as 64 1K 16M")
    add("--timeout", type=float, default=timeout, help=f"seconds for a run (default: {timeout})")
    add("--output", type=Path, default=BUILD / f"{name}.json", help="where to save the results")
    return parser


def first_gpu_only() -> dict[str, str]:
    """Settings with which ranks share a GPU, however many there are."""
    return {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}


def run(command: Sequence[object], timeout: float, settings: Mapping[str, str] = {}) -> str:
    """Returns a command's output. Nothing that it started outlives a timeout or Ctrl-C."""
    words = [str(word) for word in command]
    try:
        process = subprocess.Popen(
            words,
            env={**os.environ, **settings},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        raise BenchmarkError(f"cannot start {words[0]}: {error.strerror}") from error
    try:
        output, errors = process.communicate(timeout=timeout)
        problem = f"exited with status {process.returncode}"
    except subprocess.TimeoutExpired:
        output, errors = end(process)
        problem = f"did not finish in {timeout:g} s"
    except KeyboardInterrupt:
        end(process)
        raise
    if process.returncode != 0:
        last_words = output.splitlines()[-2:] + errors.splitlines()[-12:]
        raise BenchmarkError("\n  ".join([f"`{shlex.join(words)}` {problem}", *last_words]))
    return output


def end(process: "subprocess.Popen[str]") -> tuple[str, str]:
    """Ends a process group, first letting a launcher end the ranks that have left it."""
    for request in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, request)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=3)
    return "", ""


def measure(
    command: Sequence[object], timeout: float, settings: Mapping[str, str] = {}
) -> list[Result]:
    """Runs a benchmark program, and insists that its results were right."""
    lines = run(command, timeout, settings).splitlines()
    rows = [json.loads(line) for line in lines if line.startswith("{")]
    if not rows:
        raise BenchmarkError(f"{command[0]} printed no result")
    for row in rows:
        if row["wrong"]:
            raise BenchmarkError(f"{command[0]} got wrong elements: {row}")
    return [
        Result(
            size=row["bytes"],
            time_us=row["time_us"],
            label=row.get("algorithm") or row["library"],
            warmup=row.get("warmup", 0),
            iterations=row.get("iterations", 0),
        )
        for row in rows
    ]


def bench_command(unisono: Path, collective: str, sizes: Iterable[int]) -> list[object]:
    return [unisono, "bench", collective, "--json", "--sizes", ",".join(map(str, sizes))]


def build_program(kind: str, name: str) -> Path:
    """Builds a `bin` or an `example` of the workspace."""
    build = ["cargo", "build", "--release", f"--{kind}", name, "--message-format", "json"]
    messages = run([*build, "--manifest-path", ROOT / "Cargo.toml"], BUILD_TIMEOUT).splitlines()
    return Path(next(filter(None, (json.loads(line).get("executable") for line in messages))))


def find_unisono(given: Path | None) -> Path:
    return given.resolve() if given else build_program("bin", "unisono")


def build_peer(compiler: str, name: str, *libraries: str, variant: str = "") -> Path:
    program = BUILD / variant / name
    program.parent.mkdir(parents=True, exist_ok=True)
    run([compiler, "-O3", PEERS / f"{name}.c", "-o", program, *libraries], BUILD_TIMEOUT)
    return program


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """In Markdown that is also aligned for a terminal."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    for row in [rows[0], [":".rjust(width, "-") for width in widths], *rows[1:]]:
        cells = (cell.rjust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |")


def conclude(targets: Sequence[Target], whole: bool, path: Path, record: dict[str, object]) -> None:
    """Prints the verdicts, and saves them with the rest of the record."""
    if targets:
        print("\nTargets" if whole else "\nTargets, on only a part of what they cover")
    for target in targets:
        print(f"  {target}")
    save(targets, whole, path, record)
    print(f"Saved in {path}")


def save(targets: Sequence[Target], whole: bool, path: Path, record: dict[str, object]) -> None:
    verdicts = [{**vars(target), "met": target.met} for target in targets]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({**record, "whole": whole, "targets": verdicts}, indent=1) + "\n")


def exit_after(main: Callable[[], None]) -> None:
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
