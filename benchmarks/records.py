"""Reads what cpu.py, gpu.py and the scale example have saved in one folder."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cpu
import gpu
from harness import BenchmarkError, Result

Item = TypeVar("Item")
Key = TypeVar("Key")


@dataclass(frozen=True)
class Grid:
    """One mode of one run of cpu.py."""

    ranks: int
    cores: int
    mode: str
    cells: list[cpu.Cell]


@dataclass(frozen=True)
class Forecast:
    """One line of the scale example."""

    collective: str
    bytes: int
    ranks: int
    algorithm: str
    simulated_us: float | None
    link_us: float
    messages_us: float
    connections: int
    memory_bytes: int
    planning_us: int

    @property
    def time_us(self) -> float:
        return max(self.simulated_us or 0, self.link_us, self.messages_us)


@dataclass(frozen=True)
class Records:
    """Each list is empty if its benchmark has not been run."""

    grids: list[Grid]
    gpu_cells: list[gpu.Cell]
    forecasts: list[Forecast]


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def grids_in(text: str) -> list[Grid]:
    return [
        Grid(run["ranks"], len(run["cpus"]), mode, [cpu.Cell(**it) for it in run["cells"]])
        for mode, run in json.loads(text)["modes"].items()
    ]


def gpu_cells_in(text: str) -> list[gpu.Cell]:
    return [
        gpu.Cell(**{**it, "ours": Result(**it["ours"]), "nccl": Result(**it["nccl"])})
        for it in json.loads(text)["cells"]
        if it["nccl"]
    ]


def forecasts_in(text: str) -> list[Forecast]:
    return [Forecast(**json.loads(line)) for line in text.splitlines()]


def read(paths: Iterable[Path], parse: Callable[[str], list[Item]]) -> list[Item]:
    items = []
    for path in sorted(paths):
        try:
            items += parse(path.read_text())
        except (KeyError, TypeError, ValueError) as error:
            raise BenchmarkError(f"{path} is not what its benchmark saves: {error!r}") from error
    return items


def load(folder: Path) -> Records:
    return Records(
        read(folder.glob("cpu*.json"), grids_in),
        read(folder.glob("gpu.json"), gpu_cells_in),
        read(folder.glob("scale.txt"), forecasts_in),
    )
