"""`paddle.distributed` in static graphs.

For most calls, Paddle's own static forms still build the operators of the graph format before PIR,
and fail on every device. None of them takes a group. plugin/graph_kernels.cc runs these instead.
"""

import enum
import functools
import importlib
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

paddle: Any = importlib.import_module("paddle")
distributed = paddle.distributed

# A value of the graph that is being built.
Value = Any

_SUM = distributed.ReduceOp.SUM


class _Call(enum.IntEnum):
    """As in graph_kernels.cc."""

    ALL_REDUCE = 1
    REDUCE = 2
    REDUCE_SCATTER = 3
    BROADCAST = 4
    ALL_GATHER = 5
    ALL_TO_ALL = 6
    SEND = 7
    RECEIVE = 8


def complete_static_graphs() -> None:
    for form in _STREAM_FORMS:
        _use_in_static_graphs(distributed.stream, form)
    _use_in_static_graphs(distributed, barrier)
    _use_in_static_graphs(distributed, wait)


def _use_in_static_graphs(module: Any, static_form: Callable[..., None]) -> None:
    original = getattr(module, static_form.__name__)
    signature = inspect.signature(original)

    @functools.wraps(original)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not paddle.framework.in_pir_mode():
            return original(*arguments, **keywords)
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        named = bound.arguments
        # An operator is complete before any that uses its result starts.
        named.pop("sync_op", None)
        named.pop("use_calc_stream", None)
        group = named.pop("group") or _world()
        if group.is_member():
            static_form(group, *named.values())
        return None

    setattr(module, static_form.__name__, call)


def _world() -> Any:
    if not distributed.is_initialized():
        raise RuntimeError("unisono: call init_parallel_env() before enable_static()")
    return distributed.get_group(0)


def _append(
    group: Any, call: _Call, tensor: Value, peer: int | None = None, op: int = _SUM
) -> None:
    """Adds a call that works in place. `peer` is a rank of the whole job."""
    if peer is not None and peer not in group.ranks:
        raise ValueError(f"unisono: rank {peer} is not in the group of ranks {group.ranks}")
    if op not in range(distributed.ReduceOp.AVG + 1):
        raise ValueError(f"unisono: {op!r} is not a ReduceOp")
    index = 0 if peer is None else group.get_group_rank(peer)
    paddle._C_ops.reduce_(tensor, group.id, index, group.id << 8 | call << 4 | op)


def all_reduce(group: Any, tensor: Value, op: int) -> None:
    _append(group, _Call.ALL_REDUCE, tensor, op=op)


def reduce(group: Any, tensor: Value, root: int, op: int) -> None:
    _append(group, _Call.REDUCE, tensor, root, op)


def broadcast(group: Any, tensor: Value, root: int) -> None:
    _append(group, _Call.BROADCAST, tensor, root)


def send(group: Any, tensor: Value, peer: int) -> None:
    _append(group, _Call.SEND, tensor, peer)


def recv(group: Any, tensor: Value, peer: int) -> None:
    _append(group, _Call.RECEIVE, tensor, peer)


def barrier(group: Any) -> None:
    all_reduce(group, paddle.zeros([1], "int32"), _SUM)


def wait(group: Any, tensor: Value) -> None:
    """Adds nothing, since the graph already orders a result before its uses."""


def all_gather(group: Any, output: Value | list[Value], tensor: Value) -> None:
    whole = paddle.stack([tensor] * group.nranks)
    _append(group, _Call.ALL_GATHER, whole)
    _deliver(whole, output)


def reduce_scatter(group: Any, output: Value, inputs: Value | list[Value], op: int) -> None:
    whole = _joined(inputs)
    _append(group, _Call.REDUCE_SCATTER, whole, op=op)
    _deliver(whole.split(group.nranks)[group.rank], output)


def alltoall(group: Any, output: Value | list[Value], inputs: Value | list[Value]) -> None:
    whole = _joined(inputs)
    _append(group, _Call.ALL_TO_ALL, whole)
    _deliver(whole, output)


def alltoall_single(
    group: Any,
    output: Value,
    tensor: Value,
    output_rows: Sequence[int] | None,
    input_rows: Sequence[int] | None,
) -> None:
    if not output_rows and not input_rows:
        alltoall(group, output, tensor)
        return
    outgoing = _segments(tensor, input_rows, group.nranks)
    incoming = _segments(output, output_rows, group.nranks)
    incoming[group.rank] = outgoing[group.rank]
    # Each pair takes its turn in the same order on both of its ranks, so none waits in a cycle.
    for index, peer in enumerate(group.ranks):
        if index < group.rank:
            recv(group, incoming[index], peer)
        if index != group.rank:
            send(group, outgoing[index], peer)
        if index > group.rank:
            recv(group, incoming[index], peer)
    _deliver(paddle.concat(incoming), output)


def gather(group: Any, tensor: Value, outputs: list[Value] | None, root: int) -> None:
    if group.ranks[group.rank] != root:
        send(group, tensor, root)
        return
    if outputs is None:
        raise ValueError("unisono: the root of a gather needs a list for the results")
    segments = [paddle.assign(tensor) for _ in group.ranks]
    for peer, segment in zip(group.ranks, segments, strict=True):
        if peer != root:
            recv(group, segment, peer)
    _deliver(paddle.stack(segments), outputs)


def scatter(group: Any, output: Value, inputs: Value | list[Value] | None, root: int) -> None:
    if group.ranks[group.rank] != root:
        recv(group, output, root)
        return
    if inputs is None:
        raise ValueError("unisono: the root of a scatter needs tensors to send")
    segments = inputs if isinstance(inputs, list) else inputs.split(group.nranks)
    for peer, segment in zip(group.ranks, segments, strict=True):
        if peer != root:
            send(group, segment, peer)
    _deliver(segments[group.rank], output)


def _segments(tensor: Value, rows: Sequence[int] | None, ranks: int) -> list[Value]:
    if not rows:
        return list(tensor.split(ranks))
    if len(rows) != ranks or tensor.shape[0] not in (sum(rows), -1):
        raise ValueError(
            f"unisono: {list(rows)} does not split {tensor.shape[0]} rows among {ranks} ranks"
        )
    # Paddle's split refuses more segments than rows.
    bounds = itertools.pairwise(itertools.accumulate(rows, initial=0))
    return [paddle.slice(tensor, [0], [start], [end]) for start, end in bounds]


def _joined(inputs: Value | list[Value]) -> Value:
    """A copy, which a call may overwrite."""
    return paddle.stack(inputs) if isinstance(inputs, list) else paddle.assign(inputs)


def _deliver(result: Value, output: Value | list[Value]) -> None:
    """A list gets one item for each row of `result`."""
    if not isinstance(output, list):
        paddle.assign(result.reshape(paddle.shape(output)), output)
    elif not output:
        output.extend(paddle.unstack(result))
    else:
        for row, item in zip(paddle.unstack(result), output, strict=True):
            _deliver(row, item)


_STREAM_FORMS: list[Callable[..., None]] = [
    all_reduce,
    reduce,
    broadcast,
    send,
    recv,
    all_gather,
    reduce_scatter,
    alltoall,
    alltoall_single,
    gather,
    scatter,
]
