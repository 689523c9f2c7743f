import os
import subprocess
import sys
import time
from datetime import timedelta

import pytest
from jobs import dist, job, needs_gpu, torch
from ranks import skip

import unisono.torch


def raises(text):
    return pytest.raises(dist.DistBackendError, match=text)


@pytest.mark.parametrize("layout", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("is_async", [False, True])
def test_different_calls_are_shown(is_async, layout):
    def body(rank, device):
        with raises(r"count 101.*count 100|count 100.*count 101") as raised:
            work = dist.all_reduce(torch.zeros(100 + rank, device=device), async_op=is_async)
            if is_async:
                work.wait()
            dist.barrier()
        assert raised.value.__cause__.kind == "mismatch"

    job(body, ranks=2, layout=layout)


def test_a_future_and_ddp_give_the_full_text():
    def body(rank, _):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
        group = dist.new_group()
        if rank == 1:
            os._exit(0)
        with pytest.raises(RuntimeError, match=r"rank 1 \(host .*exited"):
            model(torch.zeros(4)).sum().backward()
        with pytest.raises(RuntimeError, match=r"rank 1 \(host .*exited"):
            dist.all_reduce(torch.zeros(1), group=group, async_op=True).get_future().wait()

    job(body, ranks=2, exiting=[1])


def test_timeouts_name_the_rank():
    def body(rank, _):
        short = timedelta(milliseconds=700)
        groups = [dist.new_group(timeout=short) for _ in range(3)]
        if rank == 0:
            with raises("rank 1 .* kept rank 0 waiting past the timeout of 700ms"):
                dist.all_reduce(torch.zeros(1), group=groups[0])
            with raises("rank 1 .* kept rank 0 waiting"):
                dist.recv(torch.zeros(1), 1, group=groups[1])
            with raises("no rank sent rank 0 a message with tag 4"):
                dist.recv(torch.zeros(1), group=groups[2], tag=4)
            work = dist.irecv(torch.zeros(1), 1)
            with raises("still waiting"):
                work.wait(timedelta(milliseconds=20))
        dist.barrier()
        work.wait() if rank == 0 else dist.send(torch.zeros(1), 0)

    job(body, ranks=2)


def test_a_monitored_barrier_names_the_late_ranks():
    if torch.__version__ < "2.16":
        skip("PyTorch before 2.16 keeps it for Gloo")

    def body(rank, _):
        group = dist.new_group()
        dist.monitored_barrier(group)
        if rank != 1:
            with raises("^rank 1 did not reach the barrier"):
                dist.monitored_barrier(group, timedelta(milliseconds=500))
        dist.barrier()

    job(body)


def test_a_receive_from_any_source_ends_when_all_have_left():
    def body(rank, _):
        if rank == 0:
            started = time.monotonic()
            with raises("all the others had left"):
                dist.recv(torch.zeros(1))
            assert time.monotonic() - started < 10

    job(body)


def test_a_message_of_another_size_is_refused():
    def body(rank, _):
        if rank == 0:
            try:
                dist.send(torch.zeros(3), 1, tag=2)
            except dist.DistBackendError as error:
                # It may hear of the refusal before its send has returned.
                assert "sent 12 bytes with tag 2" in str(error)
        else:
            with raises("rank 0 sent 12 bytes with tag 2, where rank 1 receives 8"):
                dist.recv(torch.zeros(2), 0, tag=2)
        dist.barrier()

    job(body, ranks=2)


def test_bad_input_is_named_and_harms_nothing():
    def body(rank, _):
        one = torch.ones(4)
        for call, cause in [
            (lambda: dist.all_reduce(one, dist.ReduceOp.BOR), "takes integers"),
            (lambda: dist.all_reduce(one.bool(), dist.ReduceOp.AVG), "cannot reduce torch.bool"),
            (lambda: dist.all_gather([one.clone()], one), "1 entries, but there are 2 ranks"),
            (lambda: dist.all_gather_into_tensor(torch.ones(7), one), "do not make 7"),
            (lambda: dist.all_gather_into_tensor(torch.ones(8).double(), one), "float64"),
            (lambda: dist.all_to_all_single(one.clone(), one, [1, 1], [2, 2]), "cannot be split"),
            (lambda: dist.group.WORLD.send([one], 5, 0), "`to` is 5"),
        ]:
            with raises(cause):
                call()
        with pytest.raises(RuntimeError, match=r"dense|sparse|Sparse"):
            dist.all_reduce(one.to_sparse())
        dist.all_reduce(one)
        assert one.tolist() == [2] * 4

    job(body, ranks=2)


def test_a_rank_outside_a_group_may_give_it_a_role_too():
    def body(rank, _):
        group = dist.new_group([0])
        unisono.torch.set_role("tp", group)
        with raises("`role` is 1, which is no string"):
            unisono.torch.set_role(1)
        dist.barrier()
        return group == dist.GroupMember.NON_GROUP_MEMBER

    assert job(body, ranks=2) == [False, True]


def test_a_group_can_be_made_again_on_the_same_store(tmp_path):
    def body(rank, _):
        dist.destroy_process_group()
        store = dist.FileStore(str(tmp_path / "store"), -1)
        for attempt in range(3):
            time.sleep(0.05 * (rank == attempt % 2))
            dist.init_process_group(
                "unisono", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=20)
            )
            dist.all_reduce(tensor := torch.ones(1))
            assert tensor.item() == 2
            dist.destroy_process_group()

    job(body, ranks=2)


def test_the_entry_point_needs_no_import(tmp_path):
    program = """
import torch.distributed as dist
dist.init_process_group("unisono", store=dist.HashStore(), rank=0, world_size=1)
dist.barrier()
print(dist.get_backend())
"""
    environment = {**os.environ, "UNISONO_INTERFACE": "lo"}
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, timeout=120
    )
    assert printed == b"unisono\n"
