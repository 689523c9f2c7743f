"""Paddle with the plugin, and tensors whose contents any rank can work out."""

import importlib.metadata
import os

import pytest

try:
    importlib.metadata.version("paddlepaddle")
except importlib.metadata.PackageNotFoundError:
    if os.environ.get("CI") == "true":
        raise
    pytest.skip("PaddlePaddle is missing: pip install paddlepaddle", allow_module_level=True)

import unisono.paddle  # noqa: F401

# isort: split
import numpy as np
import paddle
import paddle.distributed as dist
from paddle_jobs import RANKS

rank = dist.get_rank()
everyone = range(RANKS)
following, preceding = (rank + 1) % RANKS, (rank - 1) % RANKS


def values(seed, shape=(RANKS, 2), dtype="float32"):
    """Small whole numbers, whose sums and products are exact in every type."""
    numbers = np.random.default_rng(seed).integers(1, 6, (2, *shape))
    if dtype == "bool":
        return np.asarray(numbers[0] > 3)
    if dtype.startswith("complex"):
        return np.asarray(numbers[0] + 1j * numbers[1], dtype)
    return np.asarray(numbers[0], "float32" if dtype == "bfloat16" else dtype)


def tensor(seed, shape=(RANKS, 2), dtype="float32"):
    return paddle.to_tensor(values(seed, shape, dtype), dtype)


def check(actual, expected):
    if isinstance(actual, list):
        for one, other in zip(actual, expected, strict=True):
            check(one, other)
        return
    if isinstance(actual, paddle.Tensor):
        actual = (actual.cast("float32") if actual.dtype == paddle.bfloat16 else actual).numpy()
    assert actual.shape == np.shape(expected), (actual.shape, np.shape(expected))
    np.testing.assert_array_equal(actual, expected)
