"""What your own CUDA kernels communicate by. They include `unisono.cuh`, from `include_path()`.

They are for GPU ranks only: the communicator needs a `device`. A CPU rank has channels in Rust.

Pass each object's `argument` to a CuPy kernel, for a parameter of the type with the same name. Keep
the object until the kernel has ended, and then `check` the communicator. The rank stays in its job
for as long as any of these exists.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any, Self

from unisono._arguments import natural
from unisono._buffers import describe
from unisono._communicator import Communicator
from unisono._error import Error
from unisono._native import Primitive

__all__ = ["Proxy", "RegisteredMemory", "Semaphores", "SwitchChannel"]


class _Parameter:
    _primitive: Primitive

    @property
    def handle(self) -> bytes:
        """The value of a kernel's parameter: 64 opaque bytes, to be aligned to 8."""
        return self._primitive.handle()

    @property
    def argument(self) -> Any:
        """The handle as a NumPy array of one element, which CuPy passes by value."""
        return import_module("numpy").frombuffer(self.handle, dtype=[("opaque", "u8", 8)]).copy()


class RegisteredMemory(_Parameter):
    """GPU memory of which every rank has a part of the same size.

    `cupy.asarray(memory)` and `torch.as_tensor(memory)` give this rank's part, as bytes.
    """

    _owner: object = None

    def __init__(self, comm: Communicator, size: int) -> None:
        """Gives every rank `size` zeroed bytes. All ranks must call this."""
        self._primitive = Primitive.memory(comm._comm, natural("size", size), None)

    @classmethod
    def of(cls, comm: Communicator, array: Any) -> Self:
        """The same for an array that exists, which must be kept until all ranks are done with it.

        Other processes and GPUs reach it only by port channels, unless its memory is shareable.
        """
        buffer = describe("array", array, None, is_written=True)
        if buffer.gpu != "CUDA":
            raise Error("`array` is not on an NVIDIA GPU")
        return cls._wrap(Primitive.memory(comm._comm, buffer.bytes, buffer.address), buffer)

    @classmethod
    def _wrap(cls, primitive: Primitive, owner: object) -> Self:
        memory = cls.__new__(cls)
        memory._primitive, memory._owner = primitive, owner
        return memory

    @property
    def size(self) -> int:
        """That of each rank's part, in bytes."""
        return self._primitive.extent()[1]

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        address, size = self._primitive.extent()
        return {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 3}


class Semaphores(_Parameter):
    """A semaphore for each pair of ranks on each of several lanes."""

    def __init__(self, comm: Communicator, lanes: int = 1) -> None:
        """All ranks must call this, with the same number of `lanes`."""
        self._primitive = Primitive.semaphores(comm._comm, natural("lanes", lanes))


class Proxy(_Parameter):
    """The thread that serves this rank's port channels, by copy engines or the network."""

    def __init__(self, comm: Communicator) -> None:
        """Only this rank takes part."""
        self._primitive = Primitive.proxy(comm._comm)


class SwitchChannel(_Parameter):
    """Its `memory` is summed and written on all ranks by an NVSwitch. Not yet run on hardware."""

    def __init__(self, comm: Communicator, size: int) -> None:
        """Gives every rank at least `size` zeroed bytes. All ranks must call this."""
        self._primitive = Primitive.switch(comm._comm, natural("size", size))
        self.memory = RegisteredMemory._wrap(self._primitive.reached(), None)
