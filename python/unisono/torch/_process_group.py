"""Before PyTorch 2.14.1 a backend cannot be written in Python, but a whole process group can."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from unisono._torch_entry import device_types
from unisono.torch._batches import Message
from unisono.torch._operations import NAME, Operations, only
from unisono.torch._transfer import Tensors

# Each method with its options, which callers of a process group may leave out.
OPTIONS = {
    "allreduce": "Allreduce",
    "allreduce_coalesced": "AllreduceCoalesced",
    "reduce": "Reduce",
    "broadcast": "Broadcast",
    "gather": "Gather",
    "scatter": "Scatter",
    "barrier": "Barrier",
    **dict.fromkeys(["allgather", "_allgather_base", "allgather_coalesced"], "Allgather"),
    "allgather_into_tensor_coalesced": "Allgather",
    **dict.fromkeys(["reduce_scatter", "_reduce_scatter_base"], "ReduceScatter"),
    "reduce_scatter_tensor_coalesced": "ReduceScatter",
    **dict.fromkeys(["alltoall", "alltoall_base"], "AllToAll"),
}
TAKE_A_BARE_TENSOR = {Operations.allreduce, Operations.reduce, Operations.broadcast}


class UnisonoProcessGroup(Operations, dist.ProcessGroup):  # type: ignore[misc, unused-ignore]
    def __init__(self, store: Any, rank: int, ranks: int, timeout: timedelta) -> None:
        dist.ProcessGroup.__init__(self, rank, ranks)  # type: ignore[call-arg, arg-type, unused-ignore]
        self._connect(store, rank, ranks, timeout)
        self._name = self._description = ""
        self._batch = threading.local()

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def name(self) -> str:
        return NAME

    def _get_backend_name(self) -> str:
        return NAME

    def _get_backend(self, device: torch.device) -> Any:
        return self

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device(it) for it in device_types()]

    # With a bound device, a device mesh would insist on splitting the group.
    bound_device_id = property(lambda self: None, lambda self, device: None)  # type: ignore[assignment, unused-ignore]
    supports_coalescing = True
    supports_splitting = False

    def _start_coalescing(self, device: torch.device) -> None:
        self.start_coalescing()

    def _end_coalescing(self, device: torch.device) -> Any:
        return self.end_coalescing()

    def send(self, tensors: Tensors, peer: int, tag: int) -> Any:
        return self._in_batch(Message(_plain(only(tensors)), True, peer, tag))

    def recv(self, tensors: Tensors, peer: int, tag: int) -> Any:
        return self._in_batch(Message(_plain(only(tensors)), False, peer, tag))

    def _in_batch(self, message: Message) -> Any:
        """`batch_isend_irecv` coalesces for no subclass, and one by one they could deadlock."""
        caller = sys._getframe(2).f_back
        is_batch = caller is not None and caller.f_code is dist.batch_isend_irecv.__code__
        if caller is None or not is_batch or "cm" in caller.f_locals:
            return self._dispatcher.message(message)
        wanted = len(caller.f_locals["p2p_op_list"])
        # An exception may have cut the last one short.
        if getattr(self._batch, "caller", None) is not caller:
            self._batch.caller, self._batch.messages = caller, []
        self._batch.messages.append(message)
        if len(self._batch.messages) < wanted:
            return None
        messages, self._batch.caller, self._batch.messages = self._batch.messages, None, []
        return self._dispatcher.issue_batch(None, messages, is_single=False)


def _plain(argument: Any) -> Any:
    """Waits for results of functional collectives, as the dispatcher that this bypasses would."""
    if isinstance(argument, list):
        return [_plain(it) for it in argument]
    return argument.trigger_wait() if hasattr(argument, "trigger_wait") else argument


def _with_default_options(method: Callable[..., Any], options: type) -> Callable[..., Any]:
    def call(self: Any, *arguments: Any, opts: Any = None) -> Any:
        arguments = tuple(map(_plain, arguments))
        if opts is None and arguments and isinstance(arguments[-1], options):
            return method(self, *arguments)
        if arguments and isinstance(arguments[0], torch.Tensor) and method in TAKE_A_BARE_TENSOR:
            arguments = ([arguments[0]], *arguments[1:])
        opts = opts or options()
        if arguments and isinstance(arguments[-1], dist.ReduceOp | dist.ReduceOp.RedOpType):
            arguments, opts.reduceOp = arguments[:-1], arguments[-1]
        if arguments and isinstance(arguments[-1], int):
            arguments, opts.rootRank = arguments[:-1], arguments[-1]
        return method(self, *arguments, opts)

    return call


for _method, _options in OPTIONS.items():
    _call = _with_default_options(getattr(Operations, _method), getattr(c10d, f"{_options}Options"))
    setattr(UnisonoProcessGroup, _method, _call)
