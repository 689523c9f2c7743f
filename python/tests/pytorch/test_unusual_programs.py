"""Work that is nested, dropped or cut short."""

import subprocess
import sys
import time
from datetime import timedelta

import pytest
from jobs import dist, job, needs_gpu, torch


def start(tensor):
    return dist.all_reduce(tensor, async_op=True).get_future()


def test_a_callback_can_wait_for_other_futures():
    def body(rank, _):
        time.sleep(0.1 * rank)
        first, later = start(torch.ones(1)), start(torch.ones(1))
        assert first.then(lambda _: later.wait()).wait()[0].item() == 2

        def nested(_):
            time.sleep(0.1 * rank)
            return start(torch.ones(1)).wait()

        time.sleep(0.1 * rank)
        assert start(torch.ones(1)).then(nested).wait()[0].item() == 2

    job(body, ranks=2)


def test_power_sgd_gives_all_ranks_the_same_gradients():
    def body(rank, _):
        from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook as power

        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
        state = power.PowerSGDState(None, start_powerSGD_iter=2)
        model.register_comm_hook(state, power.powerSGD_hook)
        for _ in range(20):
            model.zero_grad()
            model(torch.full((64,), 1.0 + rank)).sum().backward()
        assert torch.allclose(model.module.weight.grad, torch.tensor(1.5), atol=1e-3)

    job(body, ranks=2)


def test_an_exception_in_a_batch_swallows_no_later_call():
    def body(rank, device):
        def raise_own():
            with dist._coalescing_manager(device=device):
                dist.broadcast(torch.ones(2), 0)
                raise ValueError

        def wrong_root():
            with dist._coalescing_manager(device=device):
                dist.broadcast(torch.ones(2), 5)

        def no_tensor():
            operations = [
                dist.P2POp(it, torch.ones(2), 1 - rank) for it in (dist.isend, dist.irecv)
            ]
            operations[1].tensor = None
            dist.batch_isend_irecv(operations)

        for failing in (raise_own, wrong_root, no_tensor):
            try:
                failing()
            except (ValueError, TypeError, RuntimeError):
                failing = None
            dist.all_reduce(tensor := torch.ones(1))
            assert failing is None and tensor.item() == 2

    job(body, ranks=2)


@pytest.mark.parametrize("end", ["barrier", "destroy_process_group"])
def test_dropped_work_is_delivered_by(end):
    def body(rank, _):
        time.sleep(0.1 * rank)
        parts = [[torch.zeros(1 << 18) for _ in range(2)] for _ in range(20)]
        for outputs in parts:
            dist.all_gather(outputs, torch.ones(1 << 18), async_op=True)
        dist.all_reduce(last := torch.ones(1), async_op=True)
        getattr(dist, end)()
        assert parts[-1][-1][-1] == 1 and last.item() == 2

    job(body, ranks=2)


def test_a_barrier_has_a_future_after_dropped_work():
    def body(rank, _):
        time.sleep(0.1 * rank)
        dist.all_gather(parts := [torch.zeros(1), torch.zeros(1)], torch.ones(1), async_op=True)
        dist.barrier(async_op=True).get_future().wait()
        assert parts == [1, 1]

    job(body, ranks=2)


def test_a_group_takes_bare_tensors_and_results_of_functional_collectives():
    def body(rank, _):
        from torch.distributed import _functional_collectives as functional

        dist.all_reduce(summed := functional.all_reduce(torch.ones(1), "sum", dist.group.WORLD))
        dist.group.WORLD.broadcast(tensor := torch.tensor([rank]), 1).wait(timedelta(seconds=30))
        assert (summed.item(), tensor.item()) == (4, 1)

    job(body, ranks=2)


def test_a_process_can_exit_with_work_under_way(monkeypatch, tmp_path):
    monkeypatch.setenv("UNISONO_INTERFACE", "lo")
    program = """
import torch, torch.distributed as dist
dist.init_process_group("unisono", store=dist.HashStore(), rank=0, world_size=1)
for tensor in [torch.ones(1024, 1024).t() for _ in range(150)]:
    dist.all_reduce(tensor, async_op=True)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=120)


@needs_gpu
def test_a_mesh_can_follow_a_bound_gpu(tmp_path):
    def body(rank, device):
        dist.destroy_process_group()
        where = {"init_method": f"file://{tmp_path}/store", "rank": rank, "world_size": 2}
        dist.init_process_group("unisono", device_id=device, **where)
        mesh = dist.device_mesh.init_device_mesh("cuda", (2, 1), mesh_dim_names=("a", "b"))
        dist.all_reduce(tensor := torch.ones(1, device=device), group=mesh.get_group("a"))
        assert tensor.item() == 2

    job(body, ranks=2, layout="cuda")
