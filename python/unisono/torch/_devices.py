"""Whose devices this PyTorch has, and how to reach their streams.

Each vendor's module, such as `torch.npu`, has the functions of `torch.cuda` that we use.
"""

from __future__ import annotations

import sys
from typing import Any

import torch

from unisono._error import Error
from unisono._torch_entry import PLATFORMS, device_types

# Ascend's NCHW, NHWC, ND and NCDHW. The others are tiled and padded, whatever the strides say.
PLAIN_NPU_FORMATS = (0, 1, 2, 30)


def own_type() -> str | None:
    """That of the devices that this process sees, if it sees any."""
    # `cuda` comes last, since porting aids make `torch.cuda` stand for their own module.
    kinds = [it for it in reversed(device_types()) if it != "cpu"]
    return next((it for it in kinds if getattr(torch, it).device_count() > 0), None)


def module_of(device: torch.device) -> Any:
    return getattr(torch, device.type)


def current(device_type: str) -> torch.device:
    return torch.device(device_type, getattr(torch, device_type).current_device())


def handle_name(device: torch.device) -> str:
    """The attribute of a stream that is its runtime's own handle.

    Read it for each call: that is when `torch_npu` submits the operators that it has queued.
    """
    return f"{device.type}_stream"


def platform_of(device_type: str) -> str | None:
    """As `UNISONO_ACCELERATOR` names it. `None` is NVIDIA's, whose GPUs run our kernels."""
    if device_type != "cuda":
        return PLATFORMS[device_type]
    # These builds all call their devices `cuda`. Hygon's is one for ROCm.
    marks = {
        "maca": getattr(torch.version, "maca", None),
        "cudart": getattr(torch, "corex", None),
        "xpu": sys.modules.get("torch_xmlir"),
        "hip": torch.version.hip,
    }
    return next((platform for platform, mark in marks.items() if mark), None)


def check_npu_format(tensor: torch.Tensor) -> None:
    number = int(sys.modules["torch_npu"].get_npu_format(tensor))
    if number not in PLAIN_NPU_FORMATS:
        raise Error(
            f"the tensor is in Ascend's private format {number}; convert it with "
            "torch_npu.npu_format_cast, or set torch.npu.config.allow_internal_format = False",
            "unsupported",
        )
