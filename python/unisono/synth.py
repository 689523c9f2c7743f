"""Find the best schedule for a topology, and learn how near the bound it is.

found = synthesize("dgx1.toml", "all-gather", "1G")
print(found.report.algbw_gb_per_s, "of at most", found.report.bound_gb_per_s)
comm = Communicator.from_env().with_schedules([found.schedule])
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike

from unisono._arguments import (
    check_optional_real,
    check_optional_text,
    check_path,
    check_text,
    optional_natural,
)
from unisono._native import Search, save_text
from unisono.schedule import Schedule

__all__ = ["Progress", "Report", "Synthesized", "synthesize"]


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The share of the allowed work that is `done`, what the search is at, and its best so far."""

    done: float
    stage: str
    best_us: float | None


@dataclass(frozen=True, kw_only=True)
class Report:
    """What `unisono synth --json` prints. The manual's page on synthesis explains each field."""

    collective: str
    ranks: int
    bytes: int
    time_us: float
    algbw_gb_per_s: float
    bound_gb_per_s: float
    bound_us: float
    built_in: str | None
    built_in_us: float | None
    method: str
    symmetry: int
    pieces: int
    messages: int
    steps: int | None
    rounds: int | None
    compressed_up_to_gb_per_s: float | None
    encodings: int
    is_cancelled: bool
    notes: list[str]


class Synthesized:
    """A verified `schedule`, and the `report` on it."""

    def __init__(self, schedule: Schedule, report: Report, sketches: str) -> None:
        """Use `synthesize`."""
        self.schedule, self.report, self._sketches = schedule, report, sketches

    def save_sketches(self, path: str | PathLike[str]) -> None:
        """Another search can start from them, also for another collective or size."""
        check_path(path=path)
        save_text(path, self._sketches)

    def __repr__(self) -> str:
        return f"<unisono.synth.Synthesized {self.schedule.name!r}: {self.report.time_us:.1f} µs>"


def synthesize(
    topology: str | PathLike[str] | None,
    collective: str | None = None,
    size: int | str | None = None,
    *,
    name: str | None = None,
    root: int | None = None,
    data_type: str = "f32",
    round_partial_sums: bool = False,
    codec: str | None = None,
    codec_ratio: float | None = None,
    codec_gb_per_s: float | None = None,
    pieces: int | None = None,
    steps: int | None = None,
    sketches: str | PathLike[str] | None = None,
    solver: str = "native",
    time_limit: float | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> Synthesized:
    """Searches as `unisono synth` does, whose flags these are.

    `topology` is a file, or `None` for this host. A SyCCL configuration names its own `collective`
    and `size`. The size is that of the larger buffer, in bytes or such as "1G".

    The same arguments give the same result. The search ends early, with the best so far, after
    `time_limit` seconds, at Ctrl-C, or when `progress` returns `False`.
    """
    check_text(data_type=data_type, solver=solver)
    check_optional_text(collective=collective, name=name, codec=codec)
    check_optional_real(
        codec_ratio=codec_ratio, codec_gb_per_s=codec_gb_per_s, time_limit=time_limit
    )
    paths = {"topology": topology, "sketches": sketches}
    check_path(**{key: path for key, path in paths.items() if path is not None})
    size = size if isinstance(size, str) else optional_natural("size", size)
    search = Search(topology, collective, size)
    search.set_call(name, optional_natural("root", root), data_type)
    search.round_partial_sums(round_partial_sums)
    search.set_codec(codec, codec_ratio, codec_gb_per_s)
    search.set_shape(optional_natural("pieces", pieces), optional_natural("steps", steps), sketches)
    search.set_effort(solver, time_limit)

    def goes_on(done: float, stage: str, best_us: float | None) -> bool:
        so_far = Progress(done=done, stage=stage, best_us=best_us)
        return progress is None or progress(so_far) is not False

    verified, report, found_sketches = search.run(goes_on)
    return Synthesized(Schedule(verified), Report(**json.loads(report)), found_sketches)
