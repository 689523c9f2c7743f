"""Our errors as PyTorch's."""

import torch.distributed as dist

from unisono._error import Error


def translate(error: Error) -> Exception:
    """With the full text. The original, with its kind and rank, is the `__cause__`."""
    translated: Exception = dist.DistBackendError(f"Unisono: {error}")
    translated.__cause__ = error
    return translated
