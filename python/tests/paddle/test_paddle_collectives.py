"""The collectives in dynamic graphs."""

import time

import numpy as np
import pytest
from paddle_support import RANKS, check, dist, everyone, paddle, rank, tensor, values

pytestmark = pytest.mark.on_ranks

REAL_TYPES = ["float16", "bfloat16", "float32", "float64", "int8", "uint8", "int32", "int64"]
COMPLEX_TYPES = ["complex64", "complex128"]
OPERATORS = {"SUM": np.sum, "MAX": np.max, "MIN": np.min, "PROD": np.prod, "AVG": np.mean}
SHAPE = (RANKS, 2)
ROOT = 1

both_ways = pytest.mark.parametrize("sync_op", [True, False])
all_types = pytest.mark.parametrize("dtype", [*REAL_TYPES, *COMPLEX_TYPES, "bool", "int16"])
# Paddle cannot split a result of the other types into a list.
list_types = pytest.mark.parametrize("dtype", [*REAL_TYPES, "bool"])


def all_values(shape=SHAPE, dtype="float32"):
    return np.stack([values(each, shape, dtype) for each in everyone])


@both_ways
@pytest.mark.parametrize("op", OPERATORS)
def test_reductions(op, sync_op):
    # Multiples of the number of ranks have an exact average.
    expected = OPERATORS[op](all_values() * RANKS, axis=0)
    op = getattr(dist.ReduceOp, op)

    data = tensor(rank) * RANKS
    dist.all_reduce(data, op, sync_op=sync_op).wait()
    check(data, expected)

    data = tensor(rank) * RANKS
    dist.reduce(data, ROOT, op, sync_op=sync_op).wait()
    check(data, expected if rank == ROOT else values(rank) * RANKS)

    for inputs in (tensor(rank) * RANKS, list((tensor(rank) * RANKS).split(RANKS))):
        segment = paddle.zeros([1, 2])
        dist.reduce_scatter(segment, inputs, op, sync_op=sync_op).wait()
        check(segment, expected[rank : rank + 1])


@pytest.mark.parametrize("dtype", REAL_TYPES + COMPLEX_TYPES)
def test_sum_of_each_type(dtype):
    data = tensor(rank, dtype=dtype)
    dist.all_reduce(data)
    check(data, all_values(dtype=dtype).sum(axis=0))


@pytest.mark.parametrize(
    ("op", "logic"), [("SUM", np.any), ("MAX", np.any), ("PROD", np.all), ("MIN", np.all)]
)
def test_bool_reductions_are_logical(op, logic):
    data = tensor(rank, (200,), "bool")
    dist.all_reduce(data, getattr(dist.ReduceOp, op))
    check(data.numpy().view("uint8"), logic(all_values((200,), "bool"), axis=0))


@pytest.mark.parametrize("shape", [(), (1_000_003,)])
def test_scalar_and_large_tensors(shape):
    data = tensor(rank, shape)
    dist.all_reduce(data)
    check(data, all_values(shape).sum(axis=0))


@both_ways
@all_types
def test_data_movement(dtype, sync_op):
    data, everything = tensor(rank, dtype=dtype), all_values(dtype=dtype)

    output = tensor(rank, dtype=dtype)
    dist.broadcast(output, ROOT, sync_op=sync_op).wait()
    check(output, everything[ROOT])

    output = tensor(9, (RANKS * RANKS, 2), dtype)
    dist.stream.all_gather(output, data, sync_op=sync_op).wait()
    check(output, np.concatenate(everything))

    inputs = [tensor(each, dtype=dtype) for each in everyone] if rank == ROOT else None
    output = tensor(9, dtype=dtype)
    dist.scatter(output, inputs, ROOT, sync_op=sync_op).wait()
    check(output, everything[rank])

    output = tensor(9, dtype=dtype)
    dist.alltoall_single(output, data, sync_op=sync_op).wait()
    check(output, everything[:, rank])

    inputs, outputs = [tensor(RANKS * rank + peer, dtype=dtype) for peer in everyone], []
    dist.alltoall(outputs, inputs, sync_op=sync_op).wait()
    check(outputs, [values(RANKS * peer + rank, dtype=dtype) for peer in everyone])


@both_ways
@list_types
def test_gathering_into_lists(dtype, sync_op):
    outputs = []
    dist.all_gather(outputs, tensor(rank, dtype=dtype), sync_op=sync_op).wait()
    check(outputs, all_values(dtype=dtype))

    outputs = [] if rank == ROOT else None
    dist.gather(tensor(rank, dtype=dtype), outputs, ROOT, sync_op=sync_op).wait()
    if rank == ROOT:
        check(outputs, all_values(dtype=dtype))


def test_calls_on_the_compute_stream():
    data, outputs = tensor(rank), []
    dist.stream.all_reduce(data, use_calc_stream=True)
    dist.stream.all_gather(outputs, data + rank, use_calc_stream=True)
    check(outputs, [all_values().sum(axis=0) + each for each in everyone])


@both_ways
@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2, 3], [40_000, 0, 1], [2, 5, 0]],
        # Rank 0 sends nothing, and rank 2 gets nothing.
        [[0, 0, 0], [3, 1, 0], [1, 2, 0]],
    ],
)
def test_uneven_alltoall(rows, sync_op):
    def block(sender, receiver):
        return values(RANKS * sender + receiver, (rows[sender][receiver], 2))

    incoming = [rows[peer][rank] for peer in everyone]
    data = paddle.to_tensor(np.concatenate([block(rank, peer) for peer in everyone]))
    output = paddle.zeros([sum(incoming), 2])
    dist.alltoall_single(output, data, rows[rank], incoming, sync_op=sync_op).wait()
    check(output, np.concatenate([block(peer, rank) for peer in everyone]))


def test_alltoall_in_place():
    shape = (RANKS, 300_000)
    data = tensor(rank, shape)
    dist.alltoall_single(data, data)
    check(data, all_values(shape)[:, rank])


def test_a_collective_on_a_view_changes_only_that_part():
    data, expected = tensor(rank), values(rank)
    dist.all_reduce(data[1])
    expected[1] = all_values().sum(axis=0)[1]
    check(data, expected)


def test_strided_tensors_in_an_input_list():
    output = paddle.zeros([2])
    columns = tensor(rank, (2, RANKS)).t().unbind()
    assert not columns[0].is_contiguous()
    dist.reduce_scatter(output, columns)
    check(output, all_values((2, RANKS)).sum(axis=0)[:, rank])


def test_objects():
    def note(each):
        return {"from": each, "text": "x" * 1000 * each}

    gathered = []
    dist.all_gather_object(gathered, note(rank))
    assert gathered == [note(each) for each in everyone]

    notes = [note(rank), rank]
    dist.broadcast_object_list(notes, ROOT)
    assert notes == [note(ROOT), ROOT]

    mine = []
    dist.scatter_object_list(mine, gathered if rank == ROOT else None, ROOT)
    assert mine == [note(rank)]


def test_subgroups():
    pairs = [[0, 1], [0, 2], [1, 2]]
    for pair, group in [(pair, dist.new_group(pair)) for pair in pairs]:
        if rank in pair:
            total, copy = tensor(rank), tensor(rank)
            dist.all_reduce(total, group=group)
            dist.broadcast(copy, pair[1], group)
            dist.barrier(group)
            check(total, values(pair[0]) + values(pair[1]))
            check(copy, values(pair[1]))


def test_no_rank_passes_a_barrier_early(tmp_path):
    if rank == ROOT:
        time.sleep(0.3)
    (tmp_path / str(rank)).touch()
    dist.barrier()
    assert len(list(tmp_path.iterdir())) == RANKS
