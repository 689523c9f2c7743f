"""The `unisono` backend of `torch.distributed`. Importing this registers it."""

from unisono._torch_entry import register as _register
from unisono.torch._roles import set_role

__all__ = ["set_role"]

_register()
