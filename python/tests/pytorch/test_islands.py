"""Process groups whose ranks the environment sorts into islands."""

import os

import pytest
import stand_ins
import test_operations
import test_training
from jobs import job, libraries_in, needs_gpu, torch


def across(islands, body, folder, **options):
    """Runs a job whose ranks have these variables. Returns their results and their libraries."""

    def prepare(rank):
        os.environ.update(islands[rank], UNISONO_TRACE=str(folder / "%r"))

    results = job(body, len(islands), prepare=prepare, **options)
    return results, [libraries_in(folder / str(rank)) for rank in range(len(islands))]


def test_ddp_across_gloo_and_our_executor(tmp_path):
    gloo = stand_ins.gloo_island()
    losses, libraries = across([gloo, {}, gloo, {}], test_training.ddp, tmp_path)
    test_training.check_losses(losses)
    assert libraries == [{"gloo"}, set()] * 2


def test_every_operation_across_named_islands(tmp_path):
    gloo = stand_ins.gloo_island() | {"UNISONO_ISLAND": "a"}
    # A rank with no device passes over the settings for one.
    rest = {"UNISONO_ISLAND": "b", "UNISONO_ISLAND_LIBRARY": "rccl", "UNISONO_ACCELERATOR": "hip"}
    _, libraries = across([gloo, rest, gloo], test_operations.every_operation, tmp_path)
    assert libraries[0] == {"gloo"}


@needs_gpu
def test_ddp_across_nccl_and_our_kernels_on_a_gpu(tmp_path):
    assert torch.cuda.device_count() > 0, "a GPU is required"
    if not os.environ.get("UNISONO_NCCL_PATH") and torch.cuda.nccl.version() < (2, 30):
        pytest.skip("ranks share a GPU from NCCL 2.30 on: name one in UNISONO_NCCL_PATH")
    nccl = {"UNISONO_ISLAND_LIBRARY": "nccl", "NCCL_MULTI_RANK_GPU_ENABLE": "1"}
    nccl["NCCL_SOCKET_IFNAME"] = "lo"
    islands = [nccl, {"UNISONO_ISLAND_LIBRARY": "none"}] * 2
    losses, libraries = across(islands, test_training.ddp, tmp_path, layout="cuda", seconds=90)
    test_training.check_losses(losses)
    assert libraries == [{"nccl"}, set()] * 2
