"""The `unisono` backend of `torch.distributed`. Importing this registers it."""

from unisono._torch_entry import register as _register

__all__: list[str] = []

_register()
