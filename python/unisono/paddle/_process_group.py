"""Supplies what Paddle's process group for custom devices lacks."""

import ctypes
import functools
import importlib
from collections.abc import Callable
from typing import Any

# Paddle's compiled module has no annotations.
paddle: Any = importlib.import_module("paddle")
core = paddle.base.core

Method = Callable[..., Any]

_CALLS = ("all_", "broadcast", "gather", "recv", "reduce", "scatter", "send")


def complete_process_group(plugin: ctypes.CDLL) -> None:
    group_class = core.ProcessGroupCustom
    group_class.create = staticmethod(_joining_at_once(group_class.create, plugin))
    _add_batches(group_class, plugin)
    for name in dir(group_class):
        if name.startswith(_CALLS):
            method = getattr(group_class, name)
            if "reduce" in name:
                method = _with_average(method, plugin)
            if name.startswith("recv"):
                method = _into_contiguous(method)
            setattr(group_class, name, _with_device_tensors(method))

    _allow_averages(plugin)


def _allow_averages(plugin: ctypes.CDLL) -> None:
    """Without a recent NCCL, Paddle fails on AVG, or scales the wrong tensor and sums."""
    version = ctypes.c_int()
    plugin.ncclGetVersion(ctypes.byref(version))
    core.nccl_version = lambda: version.value
    reduce: Any = importlib.import_module("paddle.distributed.communication.reduce")
    reduce.is_avg_reduce_op_supported = lambda: True


def _joining_at_once(create: Method, plugin: ctypes.CDLL) -> Method:
    """Paddle would join in a group's first call, which hangs if that is a send between two."""

    def create_and_join(store: Any, device: str, rank: int, size: int, group_id: int = 0) -> Any:
        group = create(store, device, rank, size, group_id)
        group.get_comm_name(rank)
        plugin.unisono_paddle_add_device_context(group_id)
        return group

    return create_and_join


def _add_batches(group_class: Any, plugin: ctypes.CDLL) -> None:
    """`batch_isend_irecv` and pipelines need these, which Paddle has for NCCL only."""
    plugin.unisono_paddle_end_batch.restype = ctypes.c_bool

    def start(_group: Any) -> None:
        plugin.unisono_paddle_start_batch()

    def end(_group: Any, _tasks: object = None) -> None:
        if not plugin.unisono_paddle_end_batch():
            raise RuntimeError("unisono: no batch could be issued; was one started?")

    group_class._start_coalescing = start
    group_class._end_coalescing = end


def _with_average(method: Method, plugin: ctypes.CDLL) -> Method:
    """The group refuses AVG, so the plugin is told of it directly."""

    def is_average(argument: object) -> bool:
        return isinstance(argument, core.ReduceOp) and argument == core.ReduceOp.AVG

    @functools.wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not any(map(is_average, arguments)):
            return method(*arguments, **keywords)
        summing = [core.ReduceOp.SUM if is_average(each) else each for each in arguments]
        plugin.unisono_paddle_set_averaging(True)
        try:
            return method(*summing, **keywords)
        finally:
            plugin.unisono_paddle_set_averaging(False)

    return call


def _into_contiguous(method: Method) -> Method:
    """Paddle checks this for all other calls, but would receive into the wrong elements."""

    @functools.wraps(method)
    def call(group: Any, tensor: Any, *arguments: Any, **keywords: Any) -> Any:
        if not tensor.is_contiguous():
            raise ValueError("unisono: a tensor to receive into must be contiguous")
        return method(group, tensor, *arguments, **keywords)

    return call


def _with_device_tensors(method: Method) -> Method:
    @functools.wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return method(*map(_on_device, arguments), **keywords)

    return call


def _on_device(argument: Any) -> Any:
    if isinstance(argument, list):
        return [_on_device(item) for item in argument]
    if not isinstance(argument, paddle.Tensor) or not argument.place.is_cpu_place():
        return argument
    if argument.size == 0:
        # Paddle leaves the empty results of most operators on the CPU.
        return paddle.empty(argument.shape, argument.dtype)
    raise ValueError(
        'unisono: this tensor is on the "cpu" device; use tensor.to("unisono"), and do not call '
        'paddle.set_device("cpu")'
    )
