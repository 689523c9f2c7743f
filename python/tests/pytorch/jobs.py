"""Runs a function on the ranks of a process group."""

import os
import re
import tempfile
from datetime import timedelta

import pytest
from ranks import IS_GPU_REQUIRED, need, on_ranks

torch = need("torch")
import torch.distributed as dist  # noqa: E402

import unisono.torch  # noqa: E402, F401

# Where a GPU is required the test runs anyway, and fails when it takes one.
needs_gpu = pytest.mark.skipif(
    torch.cuda.device_count() == 0 and not IS_GPU_REQUIRED, reason="it needs a GPU"
)


def libraries_in(timeline):
    """Those that have had a part in the calls of a `UNISONO_TRACE` file."""
    return set(re.findall(r"[ /](gloo|\w+cl)\b", timeline.read_text()))


def take_gpu(rank: int) -> "torch.device":
    """The first, unless `scripts/test-several-gpus` has the ranks take all in turn."""
    gpus = torch.cuda.device_count() if os.environ.get("UNISONO_TEST_SEVERAL_GPUS") else 1
    torch.cuda.set_device(rank % gpus)
    return torch.device("cuda", rank % gpus)


def job(body, ranks=3, layout="cpu", seconds=30, prepare=lambda rank: None, exiting=()):
    """Calls `body(rank, device)`. In `mixed` rank 0 has no GPU, and in `hosts` it is apart.

    Each rank first calls `prepare`, which may return another device for it.
    """
    with tempfile.TemporaryDirectory() as folder:

        def run(rank):
            torch.set_num_threads(1)
            has_gpu = layout == "cuda" or (layout == "mixed" and rank > 0)
            os.environ["UNISONO_DEVICE"] = "auto" if has_gpu else "cpu"
            os.environ["UNISONO_HOST_ID"] = "apart" if layout == "hosts" and rank == 0 else ""
            device = prepare(rank) or (take_gpu(rank) if has_gpu else torch.device("cpu"))
            where = {"init_method": f"file://{folder}/store", "rank": rank, "world_size": ranks}
            dist.init_process_group("unisono", timeout=timedelta(seconds=seconds), **where)
            result = body(rank, device)
            if dist.is_initialized():
                dist.destroy_process_group()
            return result

        return on_ranks(ranks, run, exiting)
