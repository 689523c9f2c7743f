"""Write a collective algorithm, have it proved right, and run it.

def ring(r: Steps) -> None:
    previous, next = peer(r.behind(1)), peer(r.ahead(1))
    r.copy(input(r.behind(1)), next)
    ...

schedule = Schedule.build("my-ring", "all-reduce", 4, ring, pieces=4)
comm = Communicator.from_env().with_schedules([schedule])
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Self, SupportsIndex

from unisono._arguments import (
    LARGEST,
    check_natural,
    check_optional_text,
    check_path,
    check_text,
    listed,
    naturals,
    pair,
)
from unisono._error import Error
from unisono._native import Verified
from unisono._steps import Channel, Place, Steps, input, output, peer, scratch

if TYPE_CHECKING:
    from unisono._native import Goal

__all__ = ["Channel", "Custom", "Place", "Schedule", "Steps", "input", "output", "peer", "scratch"]


@dataclass(frozen=True)
class Custom:
    """A collective of your own, whose buffers have so many segments of one length.

    `result(rank, segment)` lists what that output segment must hold, each as a rank and a segment
    of its input. Several are reduced, and with none the segment is left as it is. A communicator's
    `custom` calls it by name.
    """

    inputs: int
    outputs: int
    result: Callable[[int, int], Iterable[tuple[int, int]]]


class Schedule:
    """An algorithm for one collective on some number of ranks.

    Every way to get one verifies it: for any count, type and operator, each output gets the right
    contributions, with the same bits on all ranks, and nothing races or deadlocks.

    It has a `name`, a `collective`, a number of `ranks` and of `pieces` in a segment, and a `root`
    or `None`. `sizes` are the least and the most bytes in the larger buffer of the calls that it
    serves. It `is_ordered` if every result is the left fold in rank order, and rounds a
    contribution at most `roundings` times.
    """

    def __init__(self, verified: Verified) -> None:
        """Use `build`, `load` or `parse`."""
        self._verified, facts = verified, verified.facts()
        self.name, self.collective, self.ranks, self.sizes, self.is_ordered, self.roundings = facts
        self.root, self.pieces = verified.shape()

    @property
    def notes(self) -> list[str]:
        """How it differs from a foreign file, and which of the executors' limits it meets."""
        return self._verified.notes()

    @classmethod
    def build(
        cls,
        name: str,
        collective: str | Custom,
        ranks: int,
        write: Callable[[Steps], object],
        *,
        pieces: int = 1,
        root: int = 0,
        islands: Iterable[SupportsIndex] | None = None,
        channel: Channel | None = None,
    ) -> Self:
        """Runs `write` for each rank, and verifies what they add up to.

        Each segment of a buffer is cut into `pieces` chunks. `islands` has a number for each rank,
        as a communicator's has. `channel` is that of the steps that name none.
        """
        check_text(name=name)
        check_optional_text(channel=channel)
        check_natural(ranks=ranks, pieces=pieces, root=root)
        what = "island numbers, one for each rank"
        numbers = None if islands is None else naturals("islands", islands, what)
        options = (pieces, root, numbers, channel)
        goal = _goal(collective)
        return cls(Verified.build(name, goal, ranks, options, lambda it: write(Steps(it))))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Reads and verifies a file: Unisono's JSON, MSCCL's XML, or a plan of MSCCL++."""
        check_path(path=path)
        return cls(Verified.load(path))

    @classmethod
    def parse(cls, text: str) -> Self:
        """As `load`, from the text of a file."""
        check_text(text=text)
        return cls(Verified.parse(text))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes Unisono's JSON if the name ends in `.json`, and MSCCL's XML if in `.xml`."""
        check_path(path=path)
        self._verified.save(path)

    def to_json(self) -> str:
        """Unisono's JSON, from which `parse` makes the same schedule."""
        return self._verified.to_json()

    def for_sizes(self, least: int = 0, most: int = LARGEST) -> Self:
        """The same, for only the calls whose larger buffer has from `least` to `most` bytes."""
        check_natural(least=least, most=most)
        return type(self)(self._verified.for_sizes(least, most))

    def __repr__(self) -> str:
        return f"<unisono.schedule.Schedule {self.name!r}: {self.collective}, {self.ranks} ranks>"


def _goal(collective: str | Custom) -> Goal:
    if isinstance(collective, str):
        return collective
    if not isinstance(collective, Custom):
        raise Error(f"`collective` is {collective!r}, but must be a name or a `Custom`")
    check_natural(inputs=collective.inputs, outputs=collective.outputs)

    def origins(rank: int, segment: int) -> list[tuple[int, int]]:
        call, given = f"result({rank}, {segment})", collective.result(rank, segment)
        # Which contributions a segment holds does not depend on their order.
        each = listed(call, list(given) if isinstance(given, set) else given, "pairs")
        return [pair(f"{call}[{at}]", it, "a rank and a segment") for at, it in enumerate(each)]

    return (collective.inputs, collective.outputs), origins
