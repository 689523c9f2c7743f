"""Before PyTorch 2.14.1 a backend cannot be written in Python, but a whole process group can."""

from __future__ import annotations

import sys
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from unisono.torch._operations import NAME, Operations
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


class UnisonoProcessGroup(Operations, dist.ProcessGroup):  # type: ignore[misc, unused-ignore]
    def __init__(self, store: Any, rank: int, ranks: int, timeout: timedelta) -> None:
        dist.ProcessGroup.__init__(self, rank, ranks)  # type: ignore[call-arg, arg-type, unused-ignore]
        self._connect(store, rank, ranks, timeout)
        self._name = self._description = ""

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
        return [torch.device("cpu"), torch.device("cuda")]

    supports_coalescing = True
    supports_splitting = False

    def _start_coalescing(self, device: torch.device) -> None:
        self.start_coalescing()

    def _end_coalescing(self, device: torch.device) -> Any:
        return self.end_coalescing()

    def send(self, tensors: Tensors, peer: int, tag: int) -> Any:
        return self._in_batch(Operations.send, tensors, peer, tag)

    def recv(self, tensors: Tensors, peer: int, tag: int) -> Any:
        return self._in_batch(Operations.recv, tensors, peer, tag)

    def _in_batch(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """`batch_isend_irecv` coalesces for no subclass, and one by one they could deadlock."""
        caller = sys._getframe(2).f_back
        is_batch = caller is not None and caller.f_code is dist.batch_isend_irecv.__code__
        if caller is None or not is_batch or "cm" in caller.f_locals:
            return method(self, *arguments)
        if self._dispatcher.batch is None:
            self.start_coalescing()
            self._left_in_batch = len(caller.f_locals["p2p_op_list"])
        method(self, *arguments)
        self._left_in_batch -= 1
        return None if self._left_in_batch else self.end_coalescing()


def _with_default_options(method: Callable[..., Any], options: type) -> Callable[..., Any]:
    def call(self: Any, *arguments: Any, opts: Any = None) -> Any:
        if opts is None and arguments and isinstance(arguments[-1], options):
            return method(self, *arguments)
        if arguments and isinstance(arguments[0], torch.Tensor) and method is Operations.allreduce:
            arguments = ([arguments[0]], *arguments[1:])
        opts = opts or options()
        if arguments and isinstance(arguments[-1], dist.ReduceOp | dist.ReduceOp.RedOpType):
            arguments, opts.reduceOp = arguments[:-1], arguments[-1]
        return method(self, *arguments, opts)

    return call


for _method, _options in OPTIONS.items():
    _call = _with_default_options(getattr(Operations, _method), getattr(c10d, f"{_options}Options"))
    setattr(UnisonoProcessGroup, _method, _call)
