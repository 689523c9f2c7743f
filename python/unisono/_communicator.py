"""One rank's handle on its job, and the ways of issuing calls."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Real
from os import PathLike, fsdecode
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from unisono._arguments import (
    check_natural,
    check_optional_real,
    check_optional_text,
    check_text,
    integer,
    listed,
    natural,
    optional_natural,
)
from unisono._buffers import Buffer
from unisono._calls import Calls, Op
from unisono._error import Error
from unisono._native import Setup
from unisono.schedule import Schedule

if TYPE_CHECKING:
    from unisono._native import Call, Comm, Role, Ticket, Verified

DEFAULT_STREAM = 0
LARGEST_COLOR = 2**32 - 1
LONGEST_SECONDS = 2**32 - 1
# The platforms whose arrays say that they are CUDA's, or ROCm's.
PLATFORMS = {"CUDA": ("cuda", "cudart", "maca", "xpu"), "ROCm": ("hip",)}


def new_id() -> bytes:
    """An id for `Communicator.join`. It holds the job's secret, and serves for one communicator.

    This process must live until all ranks have joined.
    """
    return _setup({}).new_id()


class Communicator(Calls):
    """One rank of a job. Its calls return when they are done, also on GPU arrays.

    The constructors take the number of the rank's NVIDIA GPU as `device`, and any setting by its
    name without `UNISONO_`, such as `timeout="30s"`, or `accelerator="hip:1"` for another vendor's
    GPU. A time may be a number of seconds, and `None` leaves a setting as it is. `schedules` is a
    folder, or a list of `Schedule`s. Ctrl-C ends a call, and aborts the communicator.
    """

    def __init__(self, comm: Comm) -> None:
        """Use `from_env`, `join` or `local`."""
        self._comm = comm

    @classmethod
    def from_env(cls, *, device: int | None = None, **settings: object) -> Self:
        """Joins the job of `unisono run`, torchrun, mpirun or srun."""
        return cls(_setup(settings).join_launch(optional_natural("device", device)))

    @classmethod
    def join(
        cls, id: bytes, rank: int, ranks: int, *, device: int | None = None, **settings: object
    ) -> Self:
        """Joins the job of `id`, which one process has made with `new_id` and handed to all."""
        check_natural(rank=rank, ranks=ranks)
        known, device = _id(id), optional_natural("device", device)
        return cls(_setup(settings).join(lambda: known, rank, ranks, device))

    @classmethod
    def local(cls, ranks: int, *, device: int | None = None, **settings: object) -> list[Self]:
        """Makes a whole job in this process. Give each rank a thread."""
        ranks, device = natural("ranks", ranks), optional_natural("device", device)
        return [cls(comm) for comm in _setup(settings).local(ranks, device)]

    @property
    def rank(self) -> int:
        """This rank's number, from 0."""
        return self._comm.rank

    @property
    def ranks(self) -> int:
        """How many ranks there are."""
        return self._comm.ranks

    @property
    def hosts(self) -> int:
        """On how many hosts they are."""
        return self._comm.hosts

    @property
    def islands(self) -> list[int]:
        """The number of each rank's island: the ranks that a library runs, or those of a host."""
        return self._comm.islands()

    @property
    def device(self) -> int | None:
        """The number of this rank's NVIDIA GPU, if it has one."""
        return self._comm.device

    @property
    def role(self) -> Role | None:
        """Which rules of a policy for training it follows: those of "dp", "tp" or "pp", or none.

        To label it, all ranks set the same between the same two calls.
        """
        return self._comm.role()

    @role.setter
    def role(self, role: Role | None) -> None:
        check_optional_text(role=role)
        self._comm.set_role(role)

    def group(self, *, wait: bool = True, compressed: bool = False) -> Group:
        """Collects calls in a `with` block, and issues them together at its end.

        Without `wait`, they then go on in the background until the group's `wait` returns. With
        `compressed`, they follow the policy's rules whatever their size, and need such a rule.
        """
        return Group(self._comm, None, wait, compressed)

    def on(self, stream: Any) -> OnStream:
        """The same calls, enqueued on a stream of the GPU: PyTorch's, CuPy's, or a handle."""
        return OnStream(self._comm, _handle_of(stream))

    def split(self, color: int | None, key: int = 0) -> Self | None:
        """A communicator of the ranks with this `color`, ordered by `key`. All ranks call it."""
        if not -(2**63) <= integer("key", key) < 2**63:
            raise Error(f"`key` is {key}, which does not fit in 64 bits")
        comm = self._comm.split(optional_natural("color", color, LARGEST_COLOR), key)
        return None if comm is None else type(self)(comm)

    def with_schedules(self, schedules: Iterable[Schedule]) -> Self:
        """Another communicator of the same ranks, which prefers these. All ranks call it."""
        return type(self)(self._comm.with_schedules(_verified(schedules)))

    def shrink(self) -> Self:
        """Ends this communicator, and makes one of the survivors, if they are a majority."""
        return type(self)(self._comm.shrink())

    def grow(self, id: bytes, ranks: int) -> Self:
        """A communicator of `ranks`: these, and newcomers who `join` with the same new `id`."""
        check_natural(ranks=ranks)
        return type(self)(self._comm.grow(_id(id), ranks))

    def check(self) -> None:
        """Raises the error that has ended the communicator, if there is one. It does not wait."""
        self._comm.check(True)

    def abort(self) -> None:
        """Ends the communicator on every rank. Any thread may call this, also during a call."""
        self._comm.abort()

    def last_algorithm(self) -> str | None:
        """How the latest call was carried out, such as `two-phase/bulk`."""
        return self._comm.last_algorithm()

    def explain(self, collective: str, data_type: str, bytes: int, op: Op | None = None) -> str:
        """What a call would use if its larger buffer had `bytes`, and why. Nothing is sent.

        For example, `explain("all-reduce", "f16", 4096, "avg")`. Without `op`, a reduction is a
        sum. The text is for people, and its wording may change.
        """
        check_text(collective=collective, data_type=data_type)
        check_optional_text(op=op)
        check_natural(bytes=bytes)
        return self._comm.explain(collective, data_type, bytes, op).rstrip()

    def close(self) -> None:
        """Leaves the job, without waiting for the other ranks.

        It does wait for a call that another thread is making, which `abort` ends.
        """
        self._comm.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<unisono.Communicator rank {self.rank} of {self.ranks}>"

    def _submit(self, call: Call, buffers: list[Buffer]) -> None:
        stream = _stream_for(self._comm, buffers, None)
        if stream is None:
            self._comm.run(call, None)
        else:
            _finish(self._comm, self._comm.start([call], stream, buffers))


class OnStream(Calls):
    """Calls that are enqueued on one stream and return at once. They are safe in CUDA graphs.

    Keep their arrays until the stream has passed them, and then `check` the communicator.
    """

    def __init__(self, comm: Comm, stream: int) -> None:
        """Use `Communicator.on`."""
        self._comm, self._stream = comm, stream

    def group(self, *, compressed: bool = False) -> Group:
        """Collects calls in a `with` block, and enqueues them together at its end."""
        return Group(self._comm, self._stream, True, compressed)

    def _submit(self, call: Call, buffers: list[Buffer]) -> None:
        self._comm.run(call, _stream_for(self._comm, buffers, self._stream))


class Group(Calls):
    """Calls that make progress together, so that its sends and receives cannot deadlock."""

    def __init__(self, comm: Comm, stream: int | None, waits: bool, compressed: bool) -> None:
        """Use `Communicator.group`."""
        self._comm, self._stream, self._waits = comm, stream, waits
        self._compressed = compressed
        self._calls: list[Call] | None = None
        self._buffers: list[Buffer] = []
        self._ticket: Ticket | None = None

    def __enter__(self) -> Self:
        if self._calls is not None:
            raise Error("the group is already open")
        self._calls = []
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        calls, buffers, self._calls, self._buffers = self._calls, self._buffers, None, []
        if kind is not None or not calls:
            return
        stream = _stream_for(self._comm, buffers, self._stream)
        if self._waits and stream == self._stream:
            self._comm.run_all(calls, stream, self._compressed)
            return
        self._ticket = self._comm.start(calls, stream, buffers, self._compressed)
        if self._waits:
            _finish(self._comm, self._ticket)

    def is_done(self) -> bool:
        """Whether `wait` would return at once."""
        self._check_issued()
        return self._ticket is None or self._ticket.is_done()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for its calls, for at most `timeout` seconds, and returns whether they are done.

        They go on after a timeout or Ctrl-C.
        """
        self._check_issued()
        check_optional_real(timeout=timeout)
        return self._ticket is None or self._ticket.wait(timeout)

    def _check_issued(self) -> None:
        if self._calls is not None:
            raise Error("a group's calls start at the end of its `with` block")

    def _submit(self, call: Call, buffers: list[Buffer]) -> None:
        if self._calls is None:
            raise Error("a group takes calls only inside its `with` block")
        self._calls.append(call)
        self._buffers += buffers


def _finish(comm: Comm, ticket: Ticket) -> None:
    """An interruption must not leave a call writing to buffers that its caller takes to be free."""
    try:
        ticket.wait(None)
    except BaseException:
        if not ticket.is_done():
            comm.abort()
        raise


def _stream_for(comm: Comm, buffers: list[Buffer], chosen: int | None) -> int | None:
    """The stream of calls on `buffers`, after all that their producers have enqueued."""
    on_gpu = sum(buffer.gpu is not None for buffer in buffers)
    if on_gpu == 0 and chosen is None:
        return None
    if on_gpu < len(buffers):
        raise Error("the buffers of a call, group or stream must all be on the GPU, or none")
    platform = comm.accelerator[0] if comm.accelerator else "cuda"
    for buffer in buffers:
        if buffer.gpu and platform not in PLATFORMS[buffer.gpu]:
            raise Error(
                f"the buffers are on a {buffer.gpu} device, but this communicator is not; its "
                f"`accelerator` must be one of: {', '.join(PLATFORMS[buffer.gpu])}"
            )
    stream = DEFAULT_STREAM if chosen is None else chosen
    for producer in {buffer.producer for buffer in buffers}:
        if producer is not None and producer != stream:
            comm.order(producer, stream)
    return stream


def _handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int):
        raise Error(f"`stream` is a {type(stream).__name__}, which is no CUDA stream or handle")
    return natural("stream", handle)


def _id(id: object) -> bytes:
    if not isinstance(id, bytes | bytearray | memoryview):
        raise Error(f"`id` is a {type(id).__name__}, but must be the bytes from `new_id`")
    return bytes(id)


def _setup(settings: dict[str, object]) -> Setup:
    given = settings.get("schedules")
    if given is not None and not isinstance(given, str | PathLike):
        others = {name: value for name, value in settings.items() if name != "schedules"}
        return _setup(others).with_schedules(_verified(given))
    named = [(name, value) for name, value in settings.items() if value is not None]
    return Setup([], [(name, _spelled(name, value)) for name, value in named])


def _spelled(name: str, value: object) -> str:
    """A setting's value as its variable would have it."""
    if isinstance(value, PathLike):
        return fsdecode(value)
    if not isinstance(value, str | Real):
        raise Error(f"`{name}` is a {type(value).__name__}, but must be text, a number or a path")
    is_time = name.lower().replace("-", "_") in ("timeout", "liveness_timeout")
    if not is_time or not isinstance(value, Real) or isinstance(value, bool):
        return str(value)
    if not (seconds := float(value)) > 0:
        raise Error(f"`{name}` must be a number of seconds above 0, not {value}")
    return f"{max(1, round(min(seconds, LONGEST_SECONDS) * 1000))}ms"


def _verified(schedules: Any) -> list[Verified]:
    each = listed(
        "schedules", [schedules] if isinstance(schedules, Schedule) else schedules, "`Schedule`s"
    )
    if not all(isinstance(it, Schedule) for it in each):
        raise Error("`schedules` must hold `Schedule`s; `Schedule.load` reads a file")
    return [it._verified for it in each]
