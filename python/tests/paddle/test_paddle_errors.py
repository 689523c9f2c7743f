"""Failures arrive as exceptions with their whole text."""

import os
from unittest import mock

import pytest
from paddle_jobs import rank_environments, run_script
from paddle_support import RANKS, check, dist, paddle, rank, tensor

on_ranks = pytest.mark.on_ranks

MISMATCH = r"rank \d \(.*host .*, pid \d+\) made call .*count \d.*same calls in the same order"
PRELUDE = """
import unisono.paddle, os, paddle, paddle.distributed as dist
dist.init_parallel_env()
rank = dist.get_rank()
"""


def check_that_the_world_still_works():
    ones = paddle.ones([1])
    dist.all_reduce(ones)
    check(ones, [RANKS])


@on_ranks
def test_a_mismatch_ends_its_group_only():
    group = dist.new_group()
    for _ in range(2):
        with pytest.raises(RuntimeError, match=MISMATCH):
            dist.all_reduce(paddle.ones([rank + 1]), group=group)
    check_that_the_world_still_works()


@on_ranks
@pytest.mark.parametrize("use", ["wait", "read"])
def test_an_asynchronous_failure_reaches_its_first_use(use):
    outputs = []
    task = dist.all_gather(outputs, paddle.ones([rank + 1]), dist.new_group(), sync_op=False)
    with pytest.raises(RuntimeError, match=MISMATCH):
        task.wait() if use == "wait" else outputs[0].numpy()
    with pytest.raises(RuntimeError, match=MISMATCH):
        task.wait()


@on_ranks
def test_a_timeout_says_where_every_rank_is():
    dist.barrier()
    with mock.patch.dict(os.environ, UNISONO_TIMEOUT="2s"):
        group = dist.new_group()
    if rank != 2:
        report = r"(?s)rank 2 .* past the timeout.*where the ranks are:.*\n  rank 2 "
        with pytest.raises(RuntimeError, match=report):
            dist.barrier(group)
    dist.barrier()


@on_ranks
def test_a_failure_to_join_is_raised():
    with (
        mock.patch.dict(os.environ, UNISONO_ALGORITHM="ring" if rank else "tree"),
        pytest.raises(RuntimeError, match="UNISONO_ALGORITHM"),
    ):
        dist.new_group()
    check_that_the_world_still_works()


@on_ranks
@pytest.mark.parametrize(
    ("dtype", "op", "message"),
    [
        ("complex64", "MAX", "only with SUM or AVG"),
        ("complex128", "PROD", "only with SUM or AVG"),
        ("bool", "AVG", "no average"),
        ("int16", "SUM", "cast them to int32"),
    ],
)
def test_meaningless_reductions_are_refused(dtype, op, message):
    with pytest.raises(RuntimeError, match=message):
        dist.all_reduce(tensor(rank, dtype=dtype), getattr(dist.ReduceOp, op))
    check_that_the_world_still_works()


@on_ranks
def test_unusable_tensors_are_refused():
    with pytest.raises(ValueError, match='on the "cpu" device'):
        dist.all_reduce(tensor(rank).cpu())
    with pytest.raises(ValueError, match="contiguous"):
        dist.recv(tensor(rank).t(), 0)
    check_that_the_world_still_works()


@on_ranks
def test_what_paddle_itself_refuses():
    with pytest.raises(ValueError, match="contiguous"):
        dist.all_reduce(tensor(rank).t())
    with pytest.raises(ValueError, match="greater than 0"):
        dist.all_reduce(paddle.zeros([0]))
    with pytest.raises(NotImplementedError, match="complex64"):
        dist.all_gather([], tensor(rank, dtype="complex64"))
    check_that_the_world_still_works()


def test_a_rank_that_dies_is_named():
    script = PRELUDE + "dist.barrier()\nif rank == 1: os._exit(9)\ndist.barrier()"
    (status, output), _ = run_script(script, rank_environments(2))
    assert status == 1
    assert "RuntimeError" in output and "rank 1 (host " in output


def test_a_failure_that_nobody_waits_for_fails_the_process():
    script = PRELUDE + "data = paddle.ones([rank + 1])\ndist.all_reduce(data, sync_op=False)"
    for status, output in run_script(script, rank_environments(2)):
        assert status == 1
        assert "nobody waited for" in output and "same calls in the same order" in output


def test_an_exception_does_not_wait_for_unfinished_calls():
    script = PRELUDE + "data = paddle.ones([1])\ndist.irecv(data, 1 - rank)\nraise KeyError('mine')"
    environments = [{**each, "UNISONO_TIMEOUT": "10m"} for each in rank_environments(2)]
    for status, output in run_script(script, environments):
        assert status == 1
        assert "KeyError: 'mine'" in output


def test_joining_waits_although_nccl_is_told_not_to_block():
    script = PRELUDE + "ones = paddle.ones([1]); dist.all_reduce(ones); assert ones.item() == 2"
    environments = [it | {"NCCL_COMM_BLOCKING": "0"} for it in rank_environments(2)]
    for status, output in run_script(script, environments):
        assert status == 0, output
