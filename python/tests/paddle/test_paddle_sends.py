"""Sends and receives, alone and in batches."""

import pytest
from paddle_support import check, dist, following, paddle, preceding, rank, tensor, values

pytestmark = pytest.mark.on_ranks

# More than is ever staged, so a send cannot end before its receive starts.
LARGE = (2_000_000,)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool", "complex128", "int16"])
@pytest.mark.parametrize("sync_op", [True, False])
def test_send_and_receive(dtype, sync_op):
    data = tensor(rank, dtype=dtype)
    if rank == 0:
        dist.send(data, 2, sync_op=sync_op).wait()
    elif rank == 2:
        dist.recv(data, 0, sync_op=sync_op).wait()
    check(data, values(1 if rank == 1 else 0, dtype=dtype))


def test_a_send_can_be_the_first_call_of_a_larger_group():
    group, data = dist.new_group(), tensor(rank)
    if rank == 1:
        dist.send(data, 2, group)
    elif rank == 2:
        dist.recv(data, 1, group)
    check(data, values(min(rank, 1)))


@pytest.mark.parametrize("shape", [(0,), (3,), LARGE])
def test_a_batch_passes_tensors_round_a_ring(shape):
    incoming = paddle.zeros(shape)
    tasks = dist.batch_isend_irecv(
        [
            dist.P2POp(dist.isend, tensor(rank, shape), following),
            dist.P2POp(dist.irecv, incoming, preceding),
        ]
    )
    for task in tasks:
        task.wait()
    check(incoming, values(preceding, shape))


def test_a_batch_spans_groups():
    other = dist.new_group()
    from_preceding, from_following = paddle.zeros(LARGE), paddle.zeros(LARGE)
    tasks = dist.batch_isend_irecv(
        [
            dist.P2POp(dist.irecv, from_following, following, other),
            dist.P2POp(dist.irecv, from_preceding, preceding),
            dist.P2POp(dist.isend, tensor(rank, LARGE), following),
            dist.P2POp(dist.isend, tensor(rank, LARGE), preceding, other),
        ]
    )
    for task in tasks:
        task.wait()
    check([from_preceding, from_following], [values(preceding, LARGE), values(following, LARGE)])


def test_object_lists():
    notes = [{"from": rank}, "x" * rank]
    if rank == 1:
        dist.send_object_list(notes, 0)
    elif rank == 0:
        dist.recv_object_list(notes, 1)
    assert notes == [{"from": max(rank, 1)}, "x" * max(rank, 1)]
