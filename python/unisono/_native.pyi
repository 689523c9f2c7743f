from collections.abc import Callable, Sequence
from os import PathLike
from typing import Literal, TypeAlias, final

# A scalar's bits or device address, and the input's and the output's counts by rank.
Extras: TypeAlias = tuple[int, int | None, Sequence[int] | None, Sequence[int] | None]
# Kind, type, input address and bytes, output address and bytes, operator, root, peer or schedule.
Call: TypeAlias = tuple[int, int, int, int, int, int, int, int, Extras | None]
# Whether it is a send, peer, tag, type, address, bytes, and the buffer's owner.
Letter: TypeAlias = tuple[bool, int | None, int, int, int, int, object]
# What the setting says: a platform, and perhaps a device's number.
Accelerator: TypeAlias = tuple[str, int | None] | None
Role: TypeAlias = Literal["dp", "tp", "pp"]
Place: TypeAlias = tuple[str, int]
# A step's channel and lane.
Options: TypeAlias = tuple[str | None, int]
# A collective's name, or a custom one's segments and result.
Goal: TypeAlias = str | tuple[Sequence[int], Callable[[int, int], list[tuple[int, int]]]]

VERSION: str
# Names, in the order of their numbers.
DATA_TYPES: list[str]
KINDS: list[str]
OPERATORS: list[str]

def save_text(path: str | PathLike[str], text: str) -> None:
    """Replaces the file whole or not at all."""

@final
class Setup:
    accelerator: Accelerator
    def __init__(
        self, defaults: Sequence[tuple[str, str]], overrides: Sequence[tuple[str, str]]
    ) -> None:
        """The environment's settings come between the two."""
    def changed(self, overrides: Sequence[tuple[str, str]]) -> Setup: ...
    def with_schedules(self, schedules: Sequence[Verified]) -> Setup: ...
    def for_sends(self) -> Setup:
        """The same, for a communicator whose collectives are not worth tuning."""
    def new_id(self) -> bytes: ...
    def join(
        self, read_id: Callable[[], bytes | None], rank: int, ranks: int, device: int | None
    ) -> Comm: ...
    def join_launch(self, device: int | None) -> Comm: ...
    def local(self, ranks: int, device: int | None) -> list[Comm]: ...

@final
class Comm:
    rank: int
    ranks: int
    hosts: int
    device: int | None
    accelerator: Accelerator
    def run(self, call: Call, stream: int | None) -> None:
        """Runs it on host memory, or enqueues it if there is a stream."""
    def run_all(
        self, calls: Sequence[Call], stream: int | None, compressed: bool = False
    ) -> None: ...
    def start(
        self, calls: Sequence[Call], stream: int | None, owners: object, compressed: bool = False
    ) -> Ticket: ...
    def order(self, earlier: int, later: int) -> None:
        """Has one stream wait for the work so far of another."""
    def split(self, color: int | None, key: int, setup: Setup | None = None) -> Comm | None:
        """Without `setup`, the part keeps these settings."""
    def with_schedules(self, schedules: Sequence[Verified]) -> Comm: ...
    def islands(self) -> list[int]: ...
    def find_custom(self, name: str) -> int: ...
    def shrink(self) -> Comm: ...
    def grow(self, id: bytes, ranks: int) -> Comm: ...
    def abort(self) -> None: ...
    def check(self, thoroughly: bool) -> None: ...
    def last_algorithm(self) -> str | None: ...
    def explain(self, collective: str, data_type: str, bytes: int, op: str | None) -> str: ...
    def role(self) -> Role | None: ...
    def is_pipeline(self) -> bool: ...
    def set_role(self, role: Role | None) -> None: ...
    def close(self) -> None: ...

@final
class Writer:
    def position(self) -> list[int]:
        """The rank, how many there are, its island, and how many of those there are."""
    def members(self, island: int) -> list[int]: ...
    def reduce(
        self, sources: Sequence[Place], targets: Sequence[Place], options: Options, rounded: bool
    ) -> None: ...
    def island_reduce(
        self, root: int, chunk: int, targets: Sequence[Place], options: Options
    ) -> None: ...
    def island_broadcast(
        self,
        root: int,
        sources: Sequence[Place],
        chunk: int,
        further: Sequence[Place],
        options: Options,
    ) -> None: ...
    def island_transfer(
        self, source: tuple[int, int], target: tuple[int, int], options: Options
    ) -> None: ...
    def next_stage(self) -> None: ...

@final
class Verified:
    @staticmethod
    def build(
        name: str,
        goal: Goal,
        ranks: int,
        options: tuple[int, int, Sequence[int] | None, str | None],
        write: Callable[[Writer], object],
    ) -> Verified:
        """The options are the pieces, the root, the islands and the channel."""
    @staticmethod
    def load(path: str | PathLike[str]) -> Verified: ...
    @staticmethod
    def parse(text: str) -> Verified: ...
    def save(self, path: str | PathLike[str]) -> None: ...
    def to_json(self) -> str: ...
    def for_sizes(self, least: int, most: int) -> Verified: ...
    def facts(self) -> tuple[str, str, int, tuple[int, int], bool, int]:
        """Its name, collective, ranks, sizes, whether it is ordered, and its roundings."""
    def shape(self) -> tuple[int | None, int]:
        """Its root and its pieces."""
    def notes(self) -> list[str]: ...

@final
class Search:
    def __init__(
        self,
        topology: str | PathLike[str] | None,
        collective: str | None,
        size: int | str | None,
    ) -> None: ...
    def set_call(self, name: str | None, root: int | None, data_type: str) -> None: ...
    def round_partial_sums(self, rounds: bool) -> None: ...
    def set_codec(self, name: str | None, ratio: float | None, speed: float | None) -> None: ...
    def set_shape(
        self, pieces: int | None, steps: int | None, sketches: str | PathLike[str] | None
    ) -> None: ...
    def set_effort(self, solver: str, seconds: float | None) -> None: ...
    def run(self, goes_on: Callable[[float, str, float | None], bool]) -> tuple[Verified, str, str]:
        """The schedule, and the JSON of the report and of the sketches."""

@final
class Mail:
    def __init__(self, comm: Comm) -> None:
        """Takes over `comm`."""
    def start(self, letters: Sequence[Letter]) -> list[Ticket]: ...
    def set_role(self, role: Role | None) -> None: ...
    def abort(self) -> None: ...
    def close(self) -> None: ...

@final
class Primitive:
    @staticmethod
    def memory(comm: Comm, bytes: int, address: int | None) -> Primitive: ...
    @staticmethod
    def semaphores(comm: Comm, lanes: int) -> Primitive: ...
    @staticmethod
    def proxy(comm: Comm) -> Primitive: ...
    @staticmethod
    def switch(comm: Comm, bytes: int) -> Primitive: ...
    def handle(self) -> bytes: ...
    def reached(self) -> Primitive:
        """The memory of a switch channel."""
    def extent(self) -> tuple[int, int]:
        """The address and size of this rank's part of a memory."""

@final
class Ticket:
    source: int | None
    def is_done(self) -> bool: ...
    def wait(self, timeout: float | None) -> bool: ...

@final
class View:
    address: int
    bytes: int
    format: str
    item_bytes: int
    is_writable: bool
    is_contiguous: bool
    @staticmethod
    def of_buffer(object: object) -> View: ...
    @staticmethod
    def of_dlpack(capsule: object) -> View: ...
