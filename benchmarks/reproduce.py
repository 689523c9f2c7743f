#!/usr/bin/env python3
"""Gets the peers, and makes the tables and plots of docs/performance.md for one kind of machine.

It changes this machine. It runs apt-get, through sudo unless you are root, for the Debian packages
that are missing. For cpu and gpu it also fetches PyTorch into .venv, which takes about 6 GB.

The kinds of machine, and what each needs:
  cpu         two cores, micromamba or conda, and root for network namespaces
  many-cores  eight cores or more, and micromamba or conda
  gpu         an NVIDIA GPU with a driver for CUDA 13, and nvcc

Results of several kinds may share a folder, and the README's plot needs gpu and another.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import harness
import mpi_peers
from harness import ROOT, BenchmarkError

STEP_TIMEOUT = 3 * 3600.0
PYTHON = ROOT / ".venv/bin/python"
PYTORCH = ROOT / ".venv/pytorch/bin/python"
NCCL = harness.BUILD / "libnccl.so.2"
C_LIBRARY = ROOT / "target/release/libunisono_nccl.so"

Needs = Sequence[Callable[[], None]]


@cache
def provide(commands: str) -> None:
    """With the functions that set up the tests."""
    script = f"source scripts/environment.sh && {commands}"
    # It keeps the terminal, where sudo may ask for a password.
    done = subprocess.run(["bash", "-c", script], cwd=ROOT, stdout=sys.stderr, check=False)
    if done.returncode != 0:
        raise BenchmarkError(f"`{commands}` exited with status {done.returncode}")


def network() -> None:
    provide("install_debian_packages openmpi-bin libopenmpi-dev iproute2 iperf3")


def mpi() -> None:
    provide("install_debian_packages openmpi-bin libopenmpi-dev")
    mpi_peers.install(mpi_peers.FOLDER, PYTHON)


def pytorch() -> None:
    provide("provide_pytorch && install_in pytorch . matplotlib")


def nvrtc() -> None:
    if "UNISONO_NVRTC" not in os.environ:
        found = harness.BUILD / "nvrtc-path"
        provide(f'provide_nvrtc && echo "$UNISONO_NVRTC" > {found.relative_to(ROOT)}')
        os.environ["UNISONO_NVRTC"] = found.read_text().strip()


def nccl() -> None:
    library = '"$(cuda_wheel_file ../nccl/lib/libnccl.so.2)"'
    provide(f"provide_nccl && ln -sf {library} {NCCL.relative_to(ROOT)}")


def c_library() -> None:
    provide("cargo build --release")


@dataclass(frozen=True)
class Step:
    name: str
    command: Sequence[object]
    needs: Needs = ()


def steps_for(kind: str, results: Path) -> list[Step]:
    def script(name: str, file: str, *flags: object, needs: Needs) -> Step:
        python = PYTORCH if pytorch in needs else sys.executable
        output = ["--output", results / f"{name}.json"]
        return Step(name, [python, ROOT / "benchmarks" / f"{file}.py", *flags, *output], needs)

    def example(name: str, package: str, *flags: object, needs: Needs = ()) -> Step:
        run = ["cargo", "run", "--release", "--manifest-path", ROOT / "Cargo.toml"]
        run += ["--package", package, "--example", name]
        return Step(name, ["env", "CUDA_DEVICE_MAX_CONNECTIONS=32", *run, "--", *flags], needs)

    if kind == "many-cores":
        return [script("cpu-8", "cpu", "--ranks", 8, needs=[mpi])]
    if kind == "gpu":
        on_nccl, with_both = ["--nccl", NCCL], [nvrtc, nccl, pytorch]
        return [
            script("gpu", "gpu", *on_nccl, needs=[nvrtc, nccl]),
            script("preloaded", "preloaded", *on_nccl, needs=[*with_both, c_library]),
            script("backends-mixed", "backends", "--layout", "mixed", needs=[nvrtc, pytorch]),
            script("backends-gpu", "backends", "--layout", "gpu", *on_nccl, needs=with_both),
            example("primitives", "unisono", needs=[nvrtc]),
            example("gpu_codecs", "unisono-device", needs=[nvrtc]),
        ]
    gloo, curves = ["--python", PYTORCH], ["--plot", results / "training-loss.svg"]
    return [
        script("cpu-2", "cpu", "--ranks", 2, "--repeats", 5, needs=[mpi]),
        example("scale", "unisono-runtime"),
        script("network", "network", "--repeats", 5, *gloo, needs=[network, pytorch]),
        example("overhead", "unisono-nccl", C_LIBRARY, needs=[c_library]),
        script("backends-cpu", "backends", "--layout", "cpu", needs=[pytorch]),
        script("compression", "compression", "--parts", "slow", "fast", "codecs", needs=[network]),
        # Its differences are small, and drown in the noise of a few runs.
        script("compression-shared", "compression", "--parts", "shared", "--repeats", 25, needs=[]),
        script("training", "training", *curves, needs=[network, pytorch]),
        script("synthesis", "synthesis", needs=[]),
        script("synthesis-wire", "synthesis_wire", *gloo, needs=[network, pytorch]),
    ]


def succeeds(step: Step, results: Path) -> bool:
    print(f"Running {step.name}", file=sys.stderr)
    # An earlier run's figures must not pass for this one's.
    for suffix in (".json", ".txt"):
        (results / step.name).with_suffix(suffix).unlink(missing_ok=True)
    try:
        for need in step.needs:
            need()
        (results / f"{step.name}.txt").write_text(harness.run(step.command, STEP_TIMEOUT))
    except BenchmarkError as error:
        print(f"{step.name}: {error}", file=sys.stderr)
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("kind", choices=["cpu", "many-cores", "gpu"], help="the kind of machine")
    add("--only", nargs="+", metavar="STEP", help="only these, such as cpu-2 scale")
    add("--results", type=Path, default=harness.BUILD / "results", help="where to save them")
    arguments = parser.parse_args()
    results = arguments.results.resolve()
    steps = {step.name: step for step in steps_for(arguments.kind, results)}
    if unknown := [name for name in arguments.only or [] if name not in steps]:
        parser.error(f"{arguments.kind} has no step {unknown[0]}; choose from {', '.join(steps)}")
    for folder in (results, harness.BUILD):
        folder.mkdir(parents=True, exist_ok=True)

    provide("install_python_packages matplotlib")
    failed = [name for name in arguments.only or steps if not succeeds(steps[name], results)]
    if len(failed) < len(arguments.only or steps):
        print(harness.run([PYTHON, ROOT / "benchmarks/report.py", results], STEP_TIMEOUT))
        print(f"The results and plots are in {results}", file=sys.stderr)
    if failed:
        raise BenchmarkError(f"these steps failed: {', '.join(failed)}")


if __name__ == "__main__":
    harness.exit_after(main)
