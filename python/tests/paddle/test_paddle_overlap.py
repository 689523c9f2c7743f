"""Asynchronous calls run in the background, and nothing sees their buffers half done."""

import time

import pytest
from paddle_support import RANKS, check, dist, everyone, paddle, rank, tensor, values

pytestmark = pytest.mark.on_ranks

SHAPE = (50_000,)
LATE = 2


def total(offset=0):
    return sum(values(offset + each, SHAPE) for each in everyone)


def test_calls_return_at_once_and_finish_unattended():
    side, data, outputs = dist.new_group(), tensor(rank, SHAPE), []
    if rank == LATE:
        dist.barrier(side)
    tasks = [
        dist.all_gather(outputs, tensor(rank, SHAPE), sync_op=False),
        dist.all_reduce(data, sync_op=False),
    ]
    if rank != LATE:
        # The late rank cannot have started. Computing goes on, and in other memory than the calls'.
        shapes = [(3,), SHAPE, (RANKS, *SHAPE)] * 4
        check([tensor(0, shape) * 2 for shape in shapes], [values(0, each) * 2 for each in shapes])
        assert not any(task.is_completed() for task in tasks)
        dist.barrier(side)
    deadline = time.monotonic() + 20
    while not all(task.is_completed() for task in tasks):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    check(data, total())
    check(outputs, [values(each, SHAPE) for each in everyone])


def test_groups_make_progress_independently():
    groups = [dist.new_group() for _ in everyone]
    data = [tensor(10 * index + rank, SHAPE) for index in everyone]
    order = [(rank + step) % RANKS for step in everyone]
    tasks = [dist.all_reduce(data[index], group=groups[index], sync_op=False) for index in order]
    for task in tasks:
        task.wait()
    check(data, [total(10 * index) for index in everyone])


@pytest.mark.parametrize("use", ["read", "update", "strided", "wait", "synchronize"])
def test_using_a_tensor_waits_for_its_call(use):
    data = tensor(rank, SHAPE)
    if rank == LATE:
        time.sleep(0.1)
    task = dist.all_reduce(data, sync_op=False)
    if use == "read":
        check(data, total())
    elif use == "update":
        check(data.scale_(2.0), 2 * total())
    elif use == "strided":
        check(data[::2].contiguous(), total()[::2])
    elif use == "wait":
        dist.wait(data, use_calc_stream=False)
    else:
        paddle.device.synchronize()
    assert task.is_completed()


def test_memory_that_is_freed_in_flight_is_not_overwritten():
    if rank == LATE:
        time.sleep(0.1)
    outputs = [[] for _ in range(30)]
    for index, output in enumerate(outputs):
        dist.all_gather(output, tensor(index + rank, SHAPE), sync_op=False)
        paddle.full([RANKS, *SHAPE], -1.0)
    for index, output in enumerate(outputs):
        check(output, [values(index + each, SHAPE) for each in everyone])


def test_a_long_queue_keeps_its_order():
    data = paddle.ones([4], "int64")
    for _ in range(15):
        dist.all_reduce(data, sync_op=False)
        dist.broadcast(data[:2], 0, sync_op=False)
    check(data, [RANKS**15] * 4)


def test_a_data_loader_can_fork_during_a_call():
    data = tensor(rank, SHAPE)
    if rank == LATE:
        time.sleep(0.3)
    dist.all_reduce(data, sync_op=False)
    loader = paddle.io.DataLoader(list(values(0)), batch_size=RANKS, num_workers=1, timeout=20)
    check(list(loader), [values(0)])
    check(data, total())
