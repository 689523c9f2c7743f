"""Python's NCCL clients on two processes that share a GPU. scripts/test-gpu runs this."""

import multiprocessing
import os
from pathlib import Path

import pytest

BUILT = Path(__file__).parents[4] / "target/release/libunisono_nccl.so"
LIBRARY = os.environ.get("UNISONO_TEST_LIBRARY", str(BUILT))


def on_two_ranks(client, monkeypatch, **variables):
    for name, value in {"UNISONO_TIMEOUT": "60s", "UNISONO_INTERFACE": "lo", **variables}.items():
        monkeypatch.setenv(name, value)
    context = multiprocessing.get_context("spawn")
    ids = context.Queue()
    ranks = [context.Process(target=client, args=(rank, ids), daemon=True) for rank in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(120)
    assert [rank.exitcode for rank in ranks] == [0, 0]


def share(rank, ids, make):
    if rank == 1:
        return ids.get(timeout=60)
    made = make()
    ids.put(made)
    return made


def cupy_client(rank, ids):
    import cupy
    from cupy.cuda import nccl

    # NCCL itself would refuse two ranks on one GPU.
    comm = nccl.NcclCommunicator(2, share(rank, ids, nccl.get_unique_id), rank)
    assert (comm.rank_id(), comm.size(), comm.device_id()) == (rank, 2, 0)
    count, f32, stream = 100_000, nccl.NCCL_FLOAT32, cupy.cuda.Stream.null.ptr
    base = cupy.arange(2 * count, dtype="f")
    own, out = base * (rank + 1), cupy.zeros(2 * count, dtype="f")
    buffers, half = (own.data.ptr, out.data.ptr), base[:count]

    comm.allReduce(*buffers, 2 * count, f32, nccl.NCCL_SUM, stream)
    assert (out == 3 * base).all()
    comm.broadcast(*buffers, 2 * count, f32, 1, stream)
    assert (out == 2 * base).all()
    comm.reduce(*buffers, 2 * count, f32, nccl.NCCL_MIN, 0, stream)
    assert (out == (rank + 1) * base).all()
    comm.reduceScatter(*buffers, count, f32, nccl.NCCL_SUM, stream)
    assert (out[:count] == 3 * base[rank * count :][:count]).all()
    comm.allGather(*buffers, count, f32, stream)
    assert (out == cupy.concatenate([half, 2 * half])).all()
    nccl.groupStart()
    comm.send(own.data.ptr, 2 * count, f32, 1 - rank, stream)
    comm.recv(out.data.ptr, 2 * count, f32, 1 - rank, stream)
    nccl.groupEnd()
    assert (out == (2 - rank) * base).all()
    comm.check_async_error()
    comm.destroy()


def vllm_client(rank, ids):
    import ctypes

    import torch
    from vllm.distributed.device_communicators import pynccl_wrapper as wrapper

    nccl = wrapper.NCCLLibrary()
    assert hasattr(nccl.lib, "unisonoGetVersion")
    made = share(rank, ids, lambda: bytes(nccl.ncclGetUniqueId().internal))
    base = torch.arange(4096, device="cuda").remainder(50).bfloat16()
    own, out, whole = base * (rank + 1), torch.zeros_like(base), base.repeat(2)
    comm = nccl.ncclCommInitRank(2, nccl.unique_id_from_bytes(made), rank)
    kind = wrapper.ncclDataTypeEnum.from_torch(base.dtype)
    total = wrapper.ncclRedOpTypeEnum.from_torch(torch.distributed.ReduceOp.SUM)

    def at(tensor):
        return ctypes.c_void_p(tensor.data_ptr())

    def stream():
        return ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)

    nccl.ncclAllGather(at(own), at(whole), 4096, kind, comm, stream())
    assert whole.equal(torch.cat([base, 2 * base]))
    nccl.ncclReduceScatter(at(whole), at(out), 4096, kind, total, comm, stream())
    assert out.equal(2 * own)
    (nccl.ncclSend if rank == 0 else nccl.ncclRecv)(at(out), 4096, kind, 1 - rank, comm, stream())
    assert out.equal(2 * base)
    nccl.ncclBroadcast(at(own), at(out), 4096, kind, 0, comm, stream())
    assert out.equal(base)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        nccl.ncclAllReduce(at(own), at(out), 4096, kind, total, comm, stream())
    for replay in range(5):
        own.copy_(base + rank * replay)
        graph.replay()
        assert out.equal(2 * base + replay)
    nccl.ncclCommDestroy(comm)


def test_cupy(monkeypatch):
    pytest.importorskip("cupy")
    on_two_ranks(cupy_client, monkeypatch, LD_PRELOAD=LIBRARY)


def test_vllms_wrapper(monkeypatch):
    pytest.importorskip("vllm")
    on_two_ranks(vllm_client, monkeypatch, VLLM_NCCL_SO_PATH=LIBRARY)
