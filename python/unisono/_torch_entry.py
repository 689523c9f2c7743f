"""Registers the PyTorch backend. PyTorch may load this while it is itself being imported."""

from typing import Any


def register() -> None:
    import torch.distributed as dist

    if dist.is_available() and not hasattr(dist.Backend, "UNISONO"):
        dist.Backend.register_backend("unisono", _create, devices=["cpu", "cuda"])


def register_unless_lazy() -> None:
    """Runs at every `import torch`, so it spares the versions that look for it when asked."""
    import torch.distributed as dist

    if dist.is_available() and not hasattr(dist.Backend, "_ensure_backend_registered"):
        register()


def _create(*arguments: Any) -> Any:
    from unisono.torch._backend import create

    return create(*arguments)
