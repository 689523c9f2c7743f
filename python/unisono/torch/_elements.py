"""PyTorch's element types and operators as ours."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch.distributed import ReduceOp

from unisono._error import Error
from unisono._numbers import DATA_TYPE, OPERATOR

if TYPE_CHECKING:
    from unisono._native import Extras

TYPES = {
    torch.int8: DATA_TYPE["i8"],
    torch.uint8: DATA_TYPE["u8"],
    torch.int32: DATA_TYPE["i32"],
    torch.uint32: DATA_TYPE["u32"],
    torch.int64: DATA_TYPE["i64"],
    torch.uint64: DATA_TYPE["u64"],
    torch.float16: DATA_TYPE["f16"],
    torch.bfloat16: DATA_TYPE["bf16"],
    torch.float32: DATA_TYPE["f32"],
    torch.float64: DATA_TYPE["f64"],
    torch.float8_e4m3fn: DATA_TYPE["f8e4m3"],
    torch.float8_e5m2: DATA_TYPE["f8e5m2"],
}
_NAMES = {"SUM": "sum", "AVG": "avg", "PRODUCT": "prod", "MIN": "min", "MAX": "max"}
_NAMES |= {"BAND": "and", "BOR": "or", "BXOR": "xor"}
OPERATORS = {getattr(ReduceOp, theirs): OPERATOR[ours] for theirs, ours in _NAMES.items()}

# As with NCCL, the sum of booleans is their `or`.
ON_BOOLEANS = {ReduceOp.SUM: ReduceOp.MAX, ReduceOp.PRODUCT: ReduceOp.MIN}
ON_COMPLEX = (ReduceOp.SUM, ReduceOp.AVG, ReduceOp.PREMUL_SUM)
WIDER = {torch.int16: torch.int32, torch.uint16: torch.int32}


class Reduction(NamedTuple):
    """How tensors of one type are reduced."""

    dtype: torch.dtype
    """What they are converted to first, which is mostly their own."""
    element: int
    scale: int
    """Elements in one of theirs."""
    operator: int
    scalar: int = 0
    device_scalar: torch.Tensor | None = None

    def extras(self, counts: list[int] | None = None) -> Extras | None:
        if counts is None and self.operator != OPERATOR["pre-mul-sum"]:
            return None
        address = None if self.device_scalar is None else self.device_scalar.data_ptr()
        return self.scalar, address, counts and [count * self.scale for count in counts], None


def reduction(like: torch.Tensor, op: Any) -> Reduction:
    kind, dtype = getattr(op, "op", op), WIDER.get(like.dtype, like.dtype)
    real = dtype.to_real() if dtype.is_complex else torch.uint8 if dtype == torch.bool else dtype
    if dtype == torch.bool:
        kind = ON_BOOLEANS.get(kind, kind)
    is_meaningless = (dtype.is_complex and kind not in ON_COMPLEX) or (
        dtype == torch.bool and kind in (ReduceOp.AVG, ReduceOp.PREMUL_SUM)
    )
    if (
        is_meaningless
        or real not in TYPES
        or not (kind in OPERATORS or kind == ReduceOp.PREMUL_SUM)
    ):
        raise Error(f"cannot reduce {like.dtype} with {kind}", "unsupported")
    plain = Reduction(dtype, TYPES[real], 2 if dtype.is_complex else 1, OPERATORS.get(kind, 0))
    if kind != ReduceOp.PREMUL_SUM:
        return plain
    plain, factor = plain._replace(operator=OPERATOR["pre-mul-sum"]), op.__getstate__()[1]
    if isinstance(factor, torch.Tensor) and not factor.is_cpu and not like.is_cpu:
        return plain._replace(device_scalar=factor.to(like.device, real))
    bits = (
        torch.tensor([float(factor)], dtype=torch.float64, device="cpu").to(real).view(torch.uint8)
    )
    return plain._replace(scalar=int.from_bytes(bytes(bits.tolist()), "little"))
