"""What each thread has asked for since it began to coalesce."""

from __future__ import annotations

import inspect
import threading
import weakref
from typing import NamedTuple

import torch
from torch.distributed import distributed_c10d

from unisono._error import Error
from unisono.torch._transfer import Transfer

# How far up the stack PyTorch's context manager can be.
MANAGER_DEPTH = 6


class Message(NamedTuple):
    """A send or a receive."""

    tensor: torch.Tensor
    is_outgoing: bool
    peer: int | None
    tag: int


class Batch:
    def __init__(self) -> None:
        self.transfer: Transfer | None = None
        self.messages: list[Message] = []
        self.refusal: Error | None = None
        """Of one of its calls, after which none is issued."""
        self.guard: weakref.finalize[..., object] | None = None


class Batches(dict[int, Batch]):
    def current(self) -> Batch | None:
        return self.get(threading.get_ident()) if self else None

    def open(self) -> None:
        thread, frame = threading.get_ident(), inspect.currentframe()
        batch = self[thread] = Batch()
        # PyTorch ends no batch that an exception has left, and it would swallow all later calls.
        for _ in range(MANAGER_DEPTH):
            frame = frame and frame.f_back
            if frame and frame.f_back and frame.f_code.co_name == "_coalescing_manager":
                manager, group = frame.f_back.f_locals["self"], frame.f_locals["group"]
                batch.guard = weakref.finalize(manager, self._abandon, thread, batch, group)
                return

    def close(self) -> Batch:
        batch = self.pop(threading.get_ident(), None) or Batch()
        if batch.guard:
            batch.guard.detach()
        return batch

    def _abandon(self, thread: int, batch: Batch, group: torch.distributed.ProcessGroup) -> None:
        if self.get(thread) is batch:
            del self[thread]
            distributed_c10d._world.pg_coalesce_state.pop(group, None)
