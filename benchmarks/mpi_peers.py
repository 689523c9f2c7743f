"""The MPI libraries that Unisono is compared with on one host: getting and starting them."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import BenchmarkError

FOLDER = harness.BUILD / "mpi"
"""Holds `openmpi5` and `intel`. Open MPI 4.1 is the system's."""


@dataclass(frozen=True)
class Seating:
    """Ranks have a CPU each if there are enough, and are otherwise free to move among them."""

    ranks: int
    cpus: Sequence[int]

    @property
    def is_crowded(self) -> bool:
        return self.ranks > len(self.cpus)

    def confinement(self) -> list[object]:
        return ["taskset", "--cpu-list", ",".join(map(str, self.cpus))]


@dataclass(frozen=True)
class Peer:
    """A library with one tuning."""

    library: str
    tuning: Mapping[str, str]

    def prefix(self, folder: Path) -> Path:
        prefix = folder.resolve() / self.library
        if not (prefix / "lib" / "libmpi.so").exists():
            raise BenchmarkError(
                f"there is no MPI in {prefix}; benchmarks/reproduce.py installs it"
            )
        return prefix

    def build(self, folder: Path) -> Path:
        if self.library == "openmpi4":
            return harness.build_peer("mpicc", "mpi_peer")
        prefix = self.prefix(folder)
        flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"]
        return harness.build_peer("cc", "mpi_peer", *flags, variant=self.library)

    def command(self, folder: Path, seating: Seating, program: Sequence[object]) -> list[object]:
        """Shared memory only, on the very CPUs that `unisono bench` binds its ranks to."""
        if self.library == "intel":
            settings, launch = intel_launch(self.prefix(folder), seating, program)
        else:
            prefix = self.prefix(folder) if self.library == "openmpi5" else None
            settings, launch = open_mpi_launch(prefix, seating, program)
        variables = [f"{name}={value}" for name, value in {**settings, **self.tuning}.items()]
        return ["env", *variables, *seating.confinement(), *launch]


Launch = tuple[dict[str, object], list[object]]

PEERS = {
    "openmpi4": Peer("openmpi4", {}),
    "openmpi4-staged": Peer("openmpi4", {"OMPI_MCA_btl_vader_single_copy_mechanism": "none"}),
    "openmpi5": Peer("openmpi5", {}),
    "openmpi5-staged": Peer("openmpi5", {"OMPI_MCA_smsc": "^cma"}),
    "intel": Peer("intel", {}),
}


def open_mpi_launch(prefix: Path | None, seating: Seating, program: Sequence[object]) -> Launch:
    settings: dict[str, object] = {
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,sm" if prefix else "self,vader",
        "OMPI_MCA_mpi_yield_when_idle": int(seating.is_crowded),
    }
    if prefix:
        settings |= {f"{part}_PREFIX": prefix for part in ("OPAL", "PMIX", "PRTE")}
    command: list[object] = [prefix / "bin" / "mpirun" if prefix else "mpirun"]
    command += ["--bind-to", "none", "--oversubscribe"]
    if os.geteuid() == 0:
        command.append("--allow-run-as-root")
    if seating.is_crowded:
        return settings, [*command, "-n", seating.ranks, *seating.confinement(), *program]
    for cpu in seating.cpus:
        command += ["-n", 1, "taskset", "--cpu-list", cpu, *program, ":"]
    return settings, command[:-1]


def intel_launch(prefix: Path, seating: Seating, program: Sequence[object]) -> Launch:
    settings: dict[str, object] = {"I_MPI_ROOT": prefix, "I_MPI_FABRICS": "shm"}
    if seating.is_crowded:
        settings |= {"I_MPI_PIN": 0, "I_MPI_THREAD_YIELD": 2, "I_MPI_SPIN_COUNT": 1}
    else:
        # Its own pinning, from which it learns which ranks share a cache.
        settings["I_MPI_PIN_PROCESSOR_LIST"] = ",".join(map(str, seating.cpus))
    launcher = prefix / "bin" / "mpiexec.hydra"
    return settings, [launcher, "-launcher", "fork", "-n", seating.ranks, *program]


def install(folder: Path, python: Path) -> None:
    """Gets whichever of Open MPI 5 (conda-forge) and Intel MPI (PyPI) is missing.

    `python` is a virtual environment's, since Debian's own would install under `local`.
    """
    if not (folder / "openmpi5" / "lib" / "libmpi.so").exists():
        conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if conda is None:
            raise BenchmarkError("Open MPI 5 comes from conda-forge, so install micromamba")
        create = [conda, "create", "--yes", "--prefix", folder / "openmpi5", "--override-channels"]
        harness.run([*create, "--channel", "conda-forge", "openmpi=5"], harness.BUILD_TIMEOUT)
    if not (folder / "intel" / "lib" / "libmpi.so").exists():
        pip = [python, "-m", "pip", "install", "--no-deps", "--ignore-installed"]
        harness.run(
            [*pip, "--prefix", folder / "intel", "impi-rt", "impi-devel"], harness.BUILD_TIMEOUT
        )
