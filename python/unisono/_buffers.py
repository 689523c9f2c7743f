"""Finds the memory of an array: by the buffer protocol, DLPack or an array interface."""

import math
from typing import Any, NamedTuple

from unisono._error import Error
from unisono._native import View

LEGACY_STREAM = 1
# DLPack's device types.
ON_HOST, ROCM = (1, 3, 11), 10

# Element types by their letter in the `struct` module, and by their code in DLPack.
LETTERS = {
    **dict.fromkeys("bhilqn", "i"),
    **dict.fromkeys("BHILQN", "u"),
    **dict.fromkeys("efd", "f"),
}
LETTERS |= {"Zf": "c", "Zd": "c", "?": "b"}
CODES = {
    "0": "i",
    "1": "u",
    "2": "f",
    "4": "bf",
    "5": "c",
    "6": "b",
    "10": "f8e4m3",
    "12": "f8e5m2",
}
# Those of `ml_dtypes`, which NumPy's interfaces show only as bytes.
NAMES = {"bfloat16": "bf16", "float8_e4m3fn": "f8e4m3", "float8_e5m2": "f8e5m2"}


class Buffer(NamedTuple):
    address: int
    bytes: int
    element: str
    """Such as `f32`, `c64` or `b8`; or else `other data`."""
    item_bytes: int
    gpu: str | None
    """`CUDA` or `ROCm`, if it is on one."""
    producer: int | None
    """A stream with work on it that must come first."""
    owner: object


def describe(name: str, array: Any, stream: int | None, *, is_written: bool) -> Buffer:
    """The argument `name`, for use on `stream` if it is on a GPU."""
    buffer, is_writable, is_contiguous = _find(name, array, stream)
    if not is_contiguous:
        raise Error(f"`{name}` is not contiguous in C order; pass a copy")
    if is_written and not is_writable:
        raise Error(f"`{name}` is read-only, but the call writes to it")
    return buffer


def _find(name: str, array: Any, stream: int | None) -> tuple[Buffer, bool, bool]:
    gpu = None
    try:
        view = View.of_buffer(array)
    except (TypeError, ValueError, BufferError):
        if hasattr(array, "__array_interface__"):
            return _from_interface(name, array, array.__array_interface__, gpu=None)
        if not hasattr(array, "__dlpack__"):
            if hasattr(array, "__cuda_array_interface__"):
                return _from_interface(name, array, array.__cuda_array_interface__, gpu="CUDA")
            raise Error(
                f"`{name}` is a {type(array).__name__}, which is no array or buffer"
            ) from None
        view, gpu = _from_dlpack(name, array, stream)
        code, size = view.format.split(":")
        kind = CODES.get(code) if size.endswith("x1") else None
    else:
        # The names of a record's fields are between colons.
        if "O" in "".join(view.format.split(":")[::2]):
            raise Error(f"`{name}` holds Python objects, which mean nothing to another process")
        kind = LETTERS.get(view.format.lstrip("@=<"))
    element = _element(kind, view.item_bytes)
    found = Buffer(view.address, view.bytes, element, view.item_bytes, gpu, None, view)
    return found, view.is_writable, view.is_contiguous


def _from_dlpack(name: str, array: Any, stream: int | None) -> tuple[View, str | None]:
    if getattr(array, "is_neg", bool)():
        raise Error(f"`{name}` is a negated view, which DLPack cannot show; pass `resolve_neg()`")
    device_type = array.__dlpack_device__()[0]
    gpu = None if device_type in ON_HOST else "ROCm" if device_type == ROCM else "CUDA"
    # DLPack calls ROCm's default stream 0, and forbids that for CUDA's.
    ordering = {"stream": stream or (0 if gpu == "ROCm" else LEGACY_STREAM)} if gpu else {}
    try:
        try:
            return View.of_dlpack(array.__dlpack__(max_version=(1, 0), **ordering)), gpu
        except TypeError:
            return View.of_dlpack(array.__dlpack__(**ordering)), gpu
    except (BufferError, RuntimeError) as cause:
        raise Error(f"`{name}` cannot be used: {cause}") from cause


def _from_interface(
    name: str, array: Any, interface: dict[str, Any], *, gpu: str | None
) -> tuple[Buffer, bool, bool]:
    order, kind, digits = interface["typestr"][0], interface["typestr"][1], interface["typestr"][2:]
    dtype = getattr(array, "dtype", None)
    if kind == "O" or getattr(dtype, "hasobject", False) or interface.get("mask") is not None:
        raise Error(f"`{name}` is masked or holds Python objects")
    if not isinstance(interface.get("data"), tuple):
        raise Error(f"`{name}` gives no address in its array interface; pass `numpy.array` of it")
    item_bytes, shape = getattr(dtype, "itemsize", None) or int(digits), interface["shape"]
    known = kind if kind in "iufcb" and order != ">" else None
    element = NAMES.get(getattr(dtype, "name", "")) or _element(known, item_bytes)
    dense = [item_bytes * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    steps = zip(shape, interface.get("strides") or dense, dense, strict=True)
    is_contiguous = 0 in shape or all(
        length == 1 or step == wanted for length, step, wanted in steps
    )
    (address, is_read_only), size = interface["data"], item_bytes * math.prod(shape)
    # The address of a NumPy scalar is that of a copy, which only its interface holds.
    owner, is_read_only = (array, interface), is_read_only or "__ref" in interface
    found = Buffer(address, size, element, item_bytes, gpu, interface.get("stream"), owner)
    return found, not is_read_only, is_contiguous


def _element(kind: str | None, item_bytes: int) -> str:
    if kind is None:
        return "other data"
    return kind if kind.startswith("f8") else f"{kind}{8 * item_bytes}"
