"""Registers the PyTorch backend. PyTorch may load this while it is itself being imported."""

from collections.abc import Iterator
from typing import Any

# The device types that vendors' packages add to PyTorch, with their platforms.
PLATFORMS = {"mlu": "cnrt", "musa": "musa", "npu": "ascend"}


def device_types() -> list[str]:
    """Those that we take. PyTorch's own `xpu` is Intel's, which is not among them."""
    import torch

    added = torch._C._get_privateuse1_backend_name()
    return ["cpu", "cuda", *([added] if added in PLATFORMS else [])]


class _DeviceTypes(list[str]):
    """Looked up when a group is made, since a vendor's package may be imported after us."""

    def __iter__(self) -> Iterator[str]:
        return iter(device_types())

    def __contains__(self, device_type: object) -> bool:
        return device_type in device_types()


def register() -> None:
    import torch.distributed as dist

    if dist.is_available() and not hasattr(dist.Backend, "UNISONO"):
        dist.Backend.register_backend("unisono", _create, devices=["cpu", "cuda"])
        # Registering for a vendor's type could also make us its default, in place of the vendor's.
        dist.Backend.backend_capability["unisono"] = _DeviceTypes(["cpu", "cuda"])


def register_unless_lazy() -> None:
    """Runs at every `import torch`, so it spares the versions that look for it when asked."""
    import torch.distributed as dist

    if dist.is_available() and not hasattr(dist.Backend, "_ensure_backend_registered"):
        register()


def _create(*arguments: Any) -> Any:
    from unisono.torch._backend import create

    return create(*arguments)
