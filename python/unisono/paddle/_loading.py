"""Imports Paddle with the plugin as its device."""

import ctypes
import importlib
import importlib.util
import os
import re
import sys
from pathlib import Path

from unisono.paddle._build import cached_plugin

DEVICE = "unisono"


def import_paddle_with_plugin() -> ctypes.CDLL:
    """Returns the plugin, which Paddle has loaded too."""
    if "paddle" in sys.modules:
        raise ImportError(
            "import unisono.paddle before paddle, which looks for devices only when it is imported"
        )
    if other_plugins := os.environ.get("CUSTOM_DEVICE_ROOT"):
        raise ImportError(
            f"CUSTOM_DEVICE_ROOT names another device's plugin ({other_plugins}), and Paddle "
            "communicates on one custom device only; unset it to use unisono.paddle"
        )
    plugin = cached_plugin(_paddle_folder())
    library = ctypes.CDLL(str(plugin))

    # The launcher finds no device in its own process, and so asks for Gloo.
    os.environ["PADDLE_DISTRI_BACKEND"] = "xccl"
    os.environ["PADDLE_XCCL_BACKEND"] = DEVICE
    os.environ[f"FLAGS_selected_{DEVICE}s"] = "0"
    os.environ["CUSTOM_DEVICE_ROOT"] = str(plugin.parent)
    try:
        paddle = importlib.import_module("paddle")
    finally:
        # Child processes get the device only if they ask for it.
        del os.environ["CUSTOM_DEVICE_ROOT"]
    # Paddle's pool would hand out memory that a call still uses, and so make its new owner wait.
    paddle.set_flags({"FLAGS_use_system_allocator": True})
    return library


def _paddle_folder() -> Path:
    spec = importlib.util.find_spec("paddle")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(
            "unisono.paddle needs PaddlePaddle: pip install paddlepaddle", name="paddle"
        )
    folder = Path(spec.origin).parent
    release = (folder / "version" / "__init__.py").read_text()
    if re.search(r"^cuda_version\s*=\s*'\d", release, re.MULTILINE):
        raise ImportError(
            "unisono.paddle is for Paddle's CPU build; the GPU build takes Unisono's C library "
            "in place of NCCL, as docs/paddle.md describes"
        )
    return folder
