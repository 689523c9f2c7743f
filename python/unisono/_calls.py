"""The calls that a communicator, a stream and a group all take."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from unisono._arguments import check_text, natural, naturals
from unisono._buffers import Buffer, describe
from unisono._error import Error
from unisono._numbers import BARRIER, BYTES, DATA_TYPE, KIND, OPERATOR

if TYPE_CHECKING:
    from unisono._native import Call, Comm

Op = Literal["sum", "prod", "max", "min", "avg", "and", "or", "xor"]
Counts = Sequence[int] | None

OPERATORS = {name: number for name, number in OPERATOR.items() if name != "pre-mul-sum"}
REDUCING = {"all-reduce", "reduce", "reduce-scatter"}
# Types that are reduced as another, and the operators that then mean the same.
STAND_INS = {
    "c64": ("f32", {"sum", "avg"}),
    "c128": ("f64", {"sum", "avg"}),
    "b8": ("u8", {"max", "min", "and", "or", "xor"}),
}


class Calls(ABC):
    """All ranks make the same collective calls in the same order.

    A buffer is any C-contiguous array with the buffer protocol, DLPack or the CUDA array
    interface. Its count and type come from it. Calls that reduce nothing take any plain data.
    """

    _comm: Comm
    _stream: int | None = None

    def all_reduce(self, buffer: Any, op: Op = "sum", *, out: Any = None) -> None:
        """Reduces all ranks' `buffer` in place, or into `out`."""
        target = self._output("buffer", buffer) if out is None else self._output("out", out)
        source = target if out is None else self._input("buffer", buffer)
        self._call("all-reduce", source, target, op)

    def reduce(self, buffer: Any, root: int, op: Op = "sum", *, out: Any = None) -> None:
        """As `all_reduce`, but only `root` gets the result."""
        source, target = self._input("buffer", buffer), None
        if root == self._comm.rank:
            target = self._output("buffer", buffer) if out is None else self._output("out", out)
        self._call("reduce", source, target, op, natural("root", root))

    def broadcast(self, buffer: Any, root: int) -> None:
        """Gives every rank the `root`'s `buffer`."""
        own = describe("buffer", buffer, self._stream, is_written=root != self._comm.rank)
        self._call("broadcast", own, own, party=natural("root", root))

    def all_gather(self, shard: Any, whole: Any, *, counts: Counts = None) -> None:
        """Fills `whole` with every rank's `shard`, which has `counts[rank]` elements if given."""
        source, target = self._input("shard", shard), self._output("whole", whole)
        self._call("all-gather", source, target, counts=(None, _counts("counts", counts)))

    def reduce_scatter(
        self, whole: Any, shard: Any, op: Op = "sum", *, counts: Counts = None
    ) -> None:
        """Gives each rank its `shard` of the reduction of `whole`."""
        source, target = self._input("whole", whole), self._output("shard", shard)
        self._call("reduce-scatter", source, target, op, counts=(_counts("counts", counts), None))

    def gather(self, shard: Any, whole: Any, root: int) -> None:
        """Fills the `root`'s `whole` with every rank's `shard`. The others' may be `None`."""
        target = self._output("whole", whole) if root == self._comm.rank else None
        self._call("gather", self._input("shard", shard), target, party=natural("root", root))

    def scatter(self, whole: Any, shard: Any, root: int) -> None:
        """Gives each rank its `shard` of the `root`'s `whole`. The others' may be `None`."""
        source = self._input("whole", whole) if root == self._comm.rank else None
        self._call("scatter", source, self._output("shard", shard), party=natural("root", root))

    def all_to_all(
        self, input: Any, output: Any, *, input_counts: Counts = None, output_counts: Counts = None
    ) -> None:
        """Sends each rank its segment of `input`. They are equal, unless counts are given."""
        if (input_counts is None) != (output_counts is None):
            raise Error("give both `input_counts` and `output_counts`, or neither")
        source, target = self._input("input", input), self._output("output", output)
        counts = _counts("input_counts", input_counts), _counts("output_counts", output_counts)
        self._call("all-to-all", source, target, counts=counts)

    def custom(self, name: str, input: Any, output: Any, op: Op | None = None) -> None:
        """Runs the schedule `name`, which defines its own result. It needs `op` if it reduces."""
        source, target = self._input("input", input), self._output("output", output)
        check_text(name=name)
        kind = "custom" if op is None else "custom-reduce"
        self._call(kind, source, target, op, self._comm.find_custom(name))

    def send(self, buffer: Any, to: int) -> None:
        """Sends to one rank. Put sends and receives that depend on each other in a group."""
        self._call("send", self._input("buffer", buffer), None, party=natural("to", to))

    def recv(self, buffer: Any, source: int) -> None:
        """Receives as many elements as `source` sends."""
        self._call("recv", None, self._output("buffer", buffer), party=natural("source", source))

    def barrier(self) -> None:
        """Waits for all ranks."""
        self._submit(BARRIER, [])

    @abstractmethod
    def _submit(self, call: Call, buffers: list[Buffer]) -> None: ...

    def _input(self, name: str, array: Any) -> Buffer:
        return describe(name, array, self._stream, is_written=False)

    def _output(self, name: str, array: Any) -> Buffer:
        return describe(name, array, self._stream, is_written=True)

    def _call(
        self,
        kind: str,
        source: Buffer | None,
        target: Buffer | None,
        op: str | None = None,
        party: int = 0,
        counts: tuple[Counts, Counts] = (None, None),
    ) -> None:
        buffers = [buffer for buffer in (source, target) if buffer is not None]
        first, last = buffers[0], buffers[-1]
        if (first.element, first.item_bytes) != (last.element, last.item_bytes):
            raise Error(f"{kind}: the input holds {first.element}, but the output {last.element}")
        element, scale = _as_known(kind, first, op)
        sent, received = (None if each is None else [scale * n for n in each] for each in counts)
        extras = None if sent is None and received is None else (0, None, sent, received)
        input, input_bytes = (source.address, source.bytes) if source else (0, 0)
        output, output_bytes = (target.address, target.bytes) if target else (0, 0)
        operator = OPERATORS[op or "sum"]
        call = (
            KIND[kind],
            element,
            input,
            input_bytes,
            output,
            output_bytes,
            operator,
            party,
            extras,
        )
        self._submit(call, buffers)


def _counts(name: str, counts: Counts) -> Counts:
    return None if counts is None else naturals(name, counts, "counts, one for each rank")


def _as_known(kind: str, buffer: Buffer, op: str | None) -> tuple[int, int]:
    """The type that the call is made on, and how many of those are one of the buffer's."""
    if (op is not None or kind in REDUCING) and not (isinstance(op, str) and op in OPERATORS):
        raise Error(f"{kind}: unknown operator {op!r}; choose from {', '.join(OPERATORS)}")
    if buffer.element in DATA_TYPE:
        return DATA_TYPE[buffer.element], 1
    if op is None:
        return BYTES, buffer.item_bytes
    stand_in, operators = STAND_INS.get(buffer.element, ("", set()))
    if op not in operators:
        known = ", ".join(DATA_TYPE)
        raise Error(
            f"{kind}: cannot take the {op} of {buffer.element}; convert it to one of {known}"
        )
    return DATA_TYPE[stand_in], 1 if stand_in == "u8" else 2
