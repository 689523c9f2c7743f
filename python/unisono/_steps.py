"""One rank's steps of a schedule, on chunks and on islands."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, final

from unisono._arguments import check_natural, check_optional_text, integer, listed, natural, pair
from unisono._error import Error

if TYPE_CHECKING:
    from unisono._native import Options, Writer

Channel = Literal["packets", "bulk", "port", "switch"]


@final
class Place:
    """Where a step reads or writes, as seen from the rank that performs it.

    Only `input`, `output`, `scratch` and `peer` make one. It can be compared and hashed.
    """

    __slots__ = ("_raw",)

    def __init__(self, *, _raw: tuple[str, int]) -> None:
        self._raw = _raw

    def __eq__(self, other: object) -> bool:
        return self._raw == other._raw if isinstance(other, Place) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._raw)

    def __repr__(self) -> str:
        kind, number = self._raw
        return f"{kind}({number})"


Places = Place | Iterable[Place]


def input(chunk: int) -> Place:
    """A chunk of this rank's input, which is only read: number `segment * pieces + piece`."""
    return _place("input", chunk)


def output(chunk: int) -> Place:
    """A chunk of this rank's output. Writing there rounds."""
    return _place("output", chunk)


def scratch(index: int) -> Place:
    """A private chunk, which holds a partial result without rounding it, until the stage ends."""
    return _place("scratch", index)


def peer(rank: int) -> Place:
    """The next message from `rank` (as a source) or to it (as a target). Sending never blocks."""
    return _place("peer", rank)


class Steps:
    """Collects the steps of one rank, which it performs in this order.

    `rank` and `island` say whose they are, and `ranks` and `island_count` how many there are. An
    island's calls are made by its own library where it has one, and otherwise as messages. All its
    members add the same call; for ranks of other islands, that adds nothing.
    """

    def __init__(self, writer: Writer) -> None:
        """`Schedule.build` makes one for each rank."""
        self._writer = writer
        self.rank, self.ranks, self.island, self.island_count = writer.position()

    def ahead(self, distance: int) -> int:
        """The rank `distance` places after this one, around the ring of all ranks."""
        return (self.rank + integer("distance", distance)) % self.ranks

    def behind(self, distance: int) -> int:
        """The rank `distance` places before this one."""
        return self.ahead(-integer("distance", distance))

    def peers(self) -> list[int]:
        """The other ranks, starting with the next. Their messages arrive in the reverse order."""
        return [self.ahead(distance) for distance in range(1, self.ranks)]

    def copy(
        self, source: Place, targets: Places, *, channel: Channel | None = None, lane: int = 0
    ) -> None:
        """Gives `source` to every target. With a `peer` on either side, it receives or sends."""
        self.reduce([source], targets, channel=channel, lane=lane)

    def reduce(
        self,
        sources: Places,
        targets: Places,
        *,
        channel: Channel | None = None,
        lane: int = 0,
        rounded: bool = False,
    ) -> None:
        """Folds `sources` from left to right with the call's operator, into every target.

        `channel` carries its messages within a host, whose other ends must name the same. Steps in
        different lanes may overlap. A partial sum of narrow floats travels as float32, unless it
        is `rounded`.
        """
        folded, given = _places("sources", sources), _places("targets", targets)
        self._writer.reduce(folded, given, _options(channel, lane), rounded)

    def members(self, island: int) -> list[int]:
        """The ranks of `island`, in rising order. Its number wraps around."""
        return self._writer.members(integer("island", island) % self.island_count)

    def gateway(self, island: int, turn: int) -> int:
        """The member of `island` whose `turn` it is. Both numbers wrap around."""
        members = self.members(island)
        return members[integer("turn", turn) % len(members)]

    def island_reduce(
        self,
        root: int,
        chunk: int,
        targets: Places,
        *,
        channel: Channel | None = None,
        lane: int = 0,
    ) -> None:
        """Reduces input `chunk` of the island of `root`, which rounds that into its `targets`."""
        check_natural(root=root, chunk=chunk)
        self._writer.island_reduce(
            root, chunk, _places("targets", targets), _options(channel, lane)
        )

    def island_broadcast(
        self,
        root: int,
        sources: Places,
        chunk: int,
        further: Places = (),
        *,
        channel: Channel | None = None,
        lane: int = 0,
    ) -> None:
        """Has `root` fold its `sources` into output `chunk` of its whole island.

        The `further` targets are ranks of other islands, or scratch. No other step may use that
        chunk.
        """
        check_natural(root=root, chunk=chunk)
        folded, given = _places("sources", sources), _places("further", further)
        self._writer.island_broadcast(root, folded, chunk, given, _options(channel, lane))

    def island_transfer(
        self,
        source: tuple[int, int],
        target: tuple[int, int],
        *,
        channel: Channel | None = None,
        lane: int = 0,
    ) -> None:
        """Copies an input chunk to an output chunk in its island. Each is a rank and a chunk."""
        what = "a rank and a chunk"
        ends = pair("source", source, what), pair("target", target, what)
        self._writer.island_transfer(*ends, _options(channel, lane))

    def next_stage(self) -> None:
        """Puts the steps that follow in the next stage of a pipeline.

        A message between islands that is received a stage after it is sent is never waited for. A
        message within an island has both ends in one stage.
        """
        self._writer.next_stage()


def _place(kind: str, number: int) -> Place:
    return Place(_raw=(kind, natural(kind, number)))


def _places(name: str, places: Places) -> list[tuple[str, int]]:
    if not isinstance(places, Iterable):
        places = [places]
    each = listed(name, places, "places")
    for place in each:
        if not isinstance(place, Place):
            raise Error(f"{place!r} is no place; use `input`, `output`, `scratch` or `peer`")
    return [place._raw for place in each]


def _options(channel: Channel | None, lane: int) -> Options:
    check_optional_text(channel=channel)
    return channel, natural("lane", lane)
