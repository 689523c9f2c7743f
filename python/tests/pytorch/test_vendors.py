"""Real tensors on other vendors' devices, whose runtimes and libraries are stand-ins."""

import ctypes
import gc
import os
import sys
import threading
import time
import weakref
from datetime import timedelta

import pytest
import stand_in_device
import stand_ins
import test_operations
import test_training
from jobs import dist, job, libraries_in, torch
from ranks import on_ranks
from test_errors import raises

from unisono.torch._devices import platform_of

# A rank's device type and platform. Only a build for ROCm can call its devices `cuda`, so here the
# setting says that they are HIP's.
KINDS = {
    "cambricon": ("mlu", "cnrt"),
    "huawei": ("npu", "ascend"),
    "moore": ("musa", "musa"),
    "amd": ("musa", "hip"),
}


def on_devices(body, kinds, **variables):
    """Runs a job with a rank of each of the `kinds`, whose device's number is not its rank."""
    stand_in_device.extension()
    settings = {it: stand_ins.settings_of(KINDS[it][1]) for it in kinds if it != "cpu"}

    def prepare(rank):
        os.environ.update(variables)
        if kinds[rank] == "cpu":
            return None
        os.environ.update(settings[kinds[rank]], UNISONO_DEVICE="auto")
        if kinds[rank] == "amd":
            os.environ["UNISONO_ACCELERATOR"] = "hip"
        return stand_in_device.install(KINDS[kinds[rank]][0], rank + 1)

    return job(body, len(kinds), prepare=prepare)


@pytest.mark.parametrize(
    ("kinds", "libraries"),
    [
        (["amd", "amd", "amd"], {"rccl"}),
        (["cambricon", "huawei", "moore"], set()),
        (["huawei", "cpu", "huawei"], {"hccl"}),
    ],
    ids=["one vendor", "three vendors", "beside a cpu"],
)
def test_every_operation(kinds, libraries, tmp_path):
    def body(rank, device):
        test_operations.every_operation(rank, device)
        dist.all_reduce(on_host := torch.ones(3))
        assert on_host.tolist() == [3] * 3

    on_devices(body, kinds, UNISONO_TRACE=str(tmp_path / "%r"))
    assert libraries_in(tmp_path / "0") == libraries


def test_ddp_matches_one_process():
    test_training.check_losses(on_devices(test_training.ddp, ["cambricon", "huawei"]))


def test_asynchronous_work_is_ordered_on_the_device():
    def body(rank, device):
        module = torch.get_device_module(device)
        tensor, late = torch.zeros(1000, device=device), torch.ones(1000, device=device)
        dist.all_reduce(tensor)
        dist.barrier()

        # The input is made by a stream that does not move until the call has been issued.
        side, gate = module.Stream(device), threading.Event()
        hold = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: gate.wait() and None)
        stream, to, source = map(
            ctypes.c_void_p, (side.stream_id, tensor.data_ptr(), late.data_ptr())
        )
        module.stand_in.standin_select(device.index)
        assert not module.stand_in.standin_call(stream, hold, None)
        size = ctypes.c_size_t(late.nbytes)
        assert not module.stand_in.standin_copy(stream, to, True, source, True, size)
        with module.stream(side):
            work = dist.all_reduce(tensor, async_op=True)
        work.wait()
        waiting = module.current_stream().record_event()
        assert not work.is_completed() and not waiting.query()
        gate.set()
        assert tensor.tolist() == [2] * 1000 and work.is_completed()

    on_devices(body, ["cambricon", "moore"])


def test_dropped_work_holds_its_tensors_while_a_graph_is_captured():
    def body(_, device):
        module = torch.get_device_module(device)
        module.is_current_stream_capturing = lambda: True
        dist.all_reduce(tensor := torch.ones(4, device=device), async_op=True)
        held = weakref.ref(tensor)
        del tensor
        gc.collect()
        assert held() is not None
        dist.barrier()
        gc.collect()
        assert held() is None

    on_devices(body, ["cambricon", "moore"])


def test_a_barrier_waits_for_the_device_after_single_sends():
    def body(rank, device):
        module, tensor = torch.get_device_module(device), torch.ones(4, device=device)
        (dist.recv if rank else dist.send)(tensor, 1 - rank)
        pause = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: time.sleep(0.5))
        stream = module.current_stream()
        assert not module.stand_in.standin_call(ctypes.c_void_p(stream.stream_id), pause, None)
        ended = stream.record_event()
        dist.barrier()
        assert ended.query()

    on_devices(body, ["cambricon", "moore"])


@pytest.mark.parametrize("is_async", [False, True])
def test_different_calls_are_shown(is_async):
    def body(rank, device):
        with raises(r"count 101.*count 100|count 100.*count 101"):
            work = dist.all_reduce(torch.zeros(100 + rank, device=device), async_op=is_async)
            if is_async:
                work.wait()
            dist.barrier()

    on_devices(body, ["cambricon", "amd"])


def test_a_vendors_error_reaches_every_rank():
    def body(rank, device):
        dist.all_reduce(tensor := torch.ones(1000, device=device))
        with raises("cnrtMemcpyAsync"):
            # Rank 0 may still be in this when rank 1 fails.
            dist.barrier()
            if rank == 1:
                torch.mlu.stand_in.standin_inject(device.index, b"cnrtMemcpyAsync=7")
            dist.all_reduce(tensor)
            dist.barrier()

    on_devices(body, ["cpu", "cambricon"])


def test_the_calls_that_torch_npu_makes_in_place_of_pytorchs():
    def body(rank, device):
        group = dist.group.WORLD
        backend = group if hasattr(group, "batch_isend_irecv") else group._get_backend(device)
        own, other = torch.full((3,), rank + 1.0, device=device), torch.zeros(3, device=device)
        backend.batch_isend_irecv(["isend", "irecv"], [own, other], [1 - rank] * 2).wait()
        assert other.tolist() == [2 - rank] * 3
        parts = [torch.zeros(3, device=device) for _ in range(2)]
        backend.allgather([parts], [own]).wait()
        assert [it.tolist() for it in parts] == [[1] * 3, [2] * 3]

    on_devices(body, ["huawei", "huawei"], HCCL_EXEC_TIMEOUT="30")


def test_a_failed_transfer_names_the_groups_ranks():
    def body(rank, device):
        if rank == 0:
            return
        with raises("between ranks 1 and 2") as caught:
            move = dist.isend if rank == 1 else dist.irecv
            work = move(torch.zeros(100 + rank, device=device), 3 - rank)
            work.wait(timedelta(seconds=20))
        assert "rank 2" in str(caught.value) and "rank 0" not in str(caught.value)

    on_devices(body, ["amd"] * 3)


def test_a_missing_runtime_is_named_on_every_rank(tmp_path):
    def body(rank, device):
        os.environ["UNISONO_RUNTIME_PATH"] = str(tmp_path)
        group = dist.new_group()
        with raises("no usable MUSA runtime.*UNISONO_RUNTIME_PATH"):
            dist.all_reduce(torch.ones(1, device=device), group=group)

    on_devices(body, ["cpu", "moore"])


def test_bad_tensors_are_refused_and_harm_nothing():
    def body(_, device):
        with raises("is on npu:2, but UNISONO_ACCELERATOR=ascend:1"):
            dist.all_reduce(torch.ones(4, device="npu:2"))
        tiled = torch.ones(4, device=device)
        tiled.npu_format = 29
        with raises("private format 29"):
            dist.all_reduce(tiled)
        dist.all_reduce(tensor := torch.ones(4, device=device))
        assert tensor.tolist() == [1] * 4
        with raises("call torch.npu.set_device"):
            dist.all_reduce(torch.ones(4, device="npu:2"))
        assert dist.Backend.default_device_backend_map.get("npu") != "unisono"

    on_devices(body, ["huawei"], UNISONO_ACCELERATOR="ascend:1")


def test_builds_with_one_device_type_are_told_apart():
    def body(rank):
        holder, name, value = marks[rank]
        holder[name] = value
        return platform_of("cuda")

    marks = [
        (vars(torch.version), "cuda", "13.2"),
        (vars(torch.version), "hip", "6.3"),
        (vars(torch.version), "maca", "3.8.1"),
        (vars(torch), "corex", True),
        (sys.modules, "torch_xmlir", sys),
    ]
    assert on_ranks(len(marks), body) == [None, "hip", "maca", "cudart", "xpu"]
