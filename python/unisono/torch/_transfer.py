"""Calls that are issued together, with the copies that their tensors need before and after."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from unisono._error import Error
from unisono._numbers import BYTES, KIND, SUM
from unisono.torch._devices import check_npu_format
from unisono.torch._elements import TYPES, Reduction

if TYPE_CHECKING:
    from unisono._native import Call

Tensors = Sequence[torch.Tensor]


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its memory holds just its values, in order."""
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def flat(tensor: torch.Tensor) -> torch.Tensor:
    """Its values in order, in its own memory if they lie so there."""
    return tensor.detach().resolve_conj().resolve_neg().contiguous().view(-1)


class Transfer:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.calls: list[Call] = []
        self.held: list[torch.Tensor] = []
        """What must stay allocated until the calls have ended."""
        self.copies: list[tuple[torch.Tensor, torch.Tensor]] = []
        """Each result that is yet to reach its tensor: to where, and from where."""
        self.results: list[torch.Tensor] = []

    def source(self, tensors: Tensors, dtype: torch.dtype | None = None) -> torch.Tensor:
        """One block of memory with the values of `tensors`."""
        dtype = self._check(tensors, dtype)
        if len(tensors) == 1 and tensors[0].dtype == dtype and is_plain(tensors[0]):
            return self.hold(tensors[0])
        return self.hold(torch.cat([flat(tensor) for tensor in tensors]).to(dtype))

    def target(self, tensors: Tensors, dtype: torch.dtype | None = None) -> torch.Tensor:
        """One block of memory whose contents will be those of `tensors`."""
        dtype = self._check(tensors, dtype)
        if len(tensors) == 1 and tensors[0].dtype == dtype and is_plain(tensors[0]):
            return self.deliver(self.hold(tensors[0]), tensors)
        count = sum(tensor.numel() for tensor in tensors)
        return self.deliver(self.hold(torch.empty(count, dtype=dtype, device=self.device)), tensors)

    def in_place(self, tensors: Tensors, dtype: torch.dtype | None = None) -> torch.Tensor:
        return self.deliver(self.source(tensors, dtype), tensors)

    def deliver(self, block: torch.Tensor, tensors: Tensors) -> torch.Tensor:
        """Has `finish` divide `block` among `tensors`."""
        self.results += tensors
        if block is not tensors[0]:
            self.held += tensors
            self.copies += zip(tensors, block.split([it.numel() for it in tensors]), strict=True)
        return block

    def hold(self, tensor: torch.Tensor) -> torch.Tensor:
        self.held.append(tensor)
        return tensor

    def move(
        self,
        kind: str,
        source: torch.Tensor | None,
        target: torch.Tensor | None,
        party: int = 0,
        counts: tuple[list[int] | None, list[int] | None] | None = None,
    ) -> None:
        """Adds a call that reduces nothing."""
        blocks = [block for block in (source, target) if block is not None]
        dtype = blocks[0].dtype
        if blocks[-1].dtype != dtype:
            raise Error(f"{kind}: the input is {dtype}, but the output is {blocks[-1].dtype}")
        extras = None
        if counts is not None:
            scale = 1 if dtype in TYPES else dtype.itemsize
            sent, received = (each and [count * scale for count in each] for each in counts)
            extras = 0, None, sent, received
        element = TYPES.get(dtype, BYTES)
        self.calls.append((KIND[kind], element, *_span(source), *_span(target), SUM, party, extras))

    def reduce(
        self,
        kind: str,
        source: torch.Tensor,
        target: torch.Tensor | None,
        how: Reduction,
        root: int = 0,
        counts: list[int] | None = None,
    ) -> None:
        if how.device_scalar is not None:
            self.hold(how.device_scalar)
        spans = *_span(source), *_span(target)
        self.calls.append((KIND[kind], how.element, *spans, how.operator, root, how.extras(counts)))

    def finish(self) -> None:
        """Copies the results to their tensors, once."""
        if self.copies:
            # Any tensor may be written in this mode, whichever thread this is.
            with torch.inference_mode():
                for tensor, part in self.copies:
                    tensor.detach().copy_(part.reshape(tensor.shape))
            self.copies = []

    def _check(self, tensors: Tensors, dtype: torch.dtype | None) -> torch.dtype:
        if not tensors:
            raise Error("the list of tensors is empty")
        for tensor in tensors:
            if tensor.layout != torch.strided:
                raise Error(f"only dense tensors are supported, not {tensor.layout}", "unsupported")
            if tensor.device != self.device:
                raise Error(f"one tensor is on {tensor.device}, and another on {self.device}")
            if not tensor.is_cpu and tensor.device.type == "npu":
                check_npu_format(tensor)
            if tensor.dtype != tensors[0].dtype:
                raise Error(f"one tensor is {tensor.dtype}, and another {tensors[0].dtype}")
        return dtype or tensors[0].dtype


def _span(block: torch.Tensor | None) -> tuple[int, int]:
    return (0, 0) if block is None else (block.data_ptr(), block.nbytes)
