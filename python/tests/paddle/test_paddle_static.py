"""The collectives in static graphs."""

import numpy as np
import pytest
from paddle_support import RANKS, check, dist, everyone, following, paddle, preceding, rank, values

pytestmark = pytest.mark.on_ranks

ROOT = 1
EVERYTHING = np.stack([values(each) for each in everyone])

# On the device, an input is there too, or the fallback has left it on the CPU.
places = pytest.mark.parametrize("place", ["device", "fallback", "cpu"])


def run(build, place="device", data=None):
    """Builds a graph from this rank's values, and gives the results of its second run."""
    data = values(rank) if data is None else data
    paddle.enable_static()
    try:
        program = paddle.static.Program()
        with paddle.static.program_guard(program):
            fed = paddle.static.data("input", data.shape, data.dtype)
            results = build(fed * 1 if place == "device" else paddle.abs(fed))
        executor = paddle.static.Executor(paddle.CPUPlace() if place == "cpu" else None)
        executor.run(program, {"input": data + 1}, results)
        return executor.run(program, {"input": data}, results)
    finally:
        paddle.disable_static()


@places
@pytest.mark.parametrize(
    ("op", "fold"),
    [("SUM", np.sum), ("MAX", np.max), ("MIN", np.min), ("PROD", np.prod), ("AVG", np.mean)],
)
def test_reductions(op, fold, place):
    op, expected = getattr(dist.ReduceOp, op), fold(EVERYTHING * RANKS, axis=0)

    def build(data):
        everywhere, at_root, segment = data * RANKS, data * RANKS, paddle.zeros([1, 2])
        dist.reduce_scatter(segment, data * RANKS, op)
        dist.all_reduce(everywhere, op)
        dist.reduce(at_root, ROOT, op)
        return [everywhere, at_root, segment]

    at_root = expected if rank == ROOT else values(rank) * RANKS
    check(run(build, place), [expected, at_root, expected[rank : rank + 1]])


@places
@pytest.mark.parametrize("sync_op", [True, False])
def test_all_reduce_and_broadcast_between_other_operators(place, sync_op):
    def build(data):
        dist.all_reduce(data, sync_op=sync_op)
        dist.wait(data)
        shifted = paddle.abs(data + rank)
        dist.broadcast(shifted, ROOT, sync_op=sync_op)
        return [shifted * 2]

    check(run(build, place), [(EVERYTHING.sum(axis=0) + ROOT) * 2])


@places
def test_all_gather(place):
    def build(data):
        outputs, whole = [], paddle.zeros([RANKS * RANKS, 2])
        dist.all_gather(outputs, data)
        dist.stream.all_gather(whole, data)
        return [*outputs, whole]

    check(run(build, place), [*EVERYTHING, np.concatenate(EVERYTHING)])


@places
def test_scatter_then_gather(place):
    def build(data):
        row, outputs = paddle.zeros([2]), []
        dist.scatter(row, data.unbind() if rank == ROOT else None, ROOT)
        dist.stream.gather(row + rank, outputs, 0)
        return [row, *outputs]

    gathered = [values(ROOT)[each] + each for each in everyone] if rank == 0 else []
    check(run(build, place), [values(ROOT)[rank], *gathered])


@places
def test_alltoall(place):
    def build(data):
        outputs, whole = [], paddle.zeros([RANKS, 2])
        dist.alltoall(outputs, data.unbind())
        dist.alltoall_single(whole, data)
        return [*outputs, whole]

    check(run(build, place), [*EVERYTHING[:, rank], EVERYTHING[:, rank]])


@places
def test_uneven_alltoall(place):
    rows = [[1, 300_000, 0], [200_000, 0, 100_000], [2, 100_000, 3]]

    def block(sender, receiver):
        return values(RANKS * sender + receiver, (rows[sender][receiver], 2))

    def build(data):
        incoming = [rows[peer][rank] for peer in everyone]
        output = paddle.zeros([sum(incoming), 2])
        dist.alltoall_single(output, data, rows[rank], incoming)
        return [output]

    outgoing = np.concatenate([block(rank, peer) for peer in everyone])
    check(run(build, place, outgoing), [np.concatenate([block(peer, rank) for peer in everyone])])


@places
def test_a_sum_travels_round_a_ring(place):
    def build(data):
        incoming = paddle.zeros(data.shape)
        if rank > 0:
            dist.recv(incoming, preceding)
        dist.send(data + incoming, following)
        if rank == 0:
            dist.recv(incoming, preceding)
        return [incoming]

    check(run(build, place), [EVERYTHING[: rank or RANKS].sum(axis=0)])


@places
def test_subgroup(place):
    group = dist.new_group([0, 2])

    def build(data):
        copy, total = data + 0, data + 0
        dist.all_reduce(data, group=group)
        dist.all_reduce(total)
        dist.broadcast(copy, 2, group)
        return [data, copy, total]

    in_group = [values(1)] * 2 if rank == 1 else [values(0) + values(2), values(2)]
    check(run(build, place), [*in_group, EVERYTHING.sum(axis=0)])


def test_a_barrier_is_a_call_that_all_must_make():
    group = dist.new_group()

    def build(data):
        dist.barrier()
        dist.barrier(group) if rank == 0 else dist.all_reduce(data, group=group)
        return [data]

    with pytest.raises(RuntimeError, match=r"rank \d \(host .* same calls in the same order"):
        run(build)


def test_an_operator_for_gloo_is_refused():
    def build(data):
        return [paddle._C_ops.all_reduce(data, 0, dist.ReduceOp.SUM)]

    with pytest.raises(RuntimeError, match="build the graph with the functions of"):
        run(build, "fallback")


@pytest.mark.parametrize("full_graph", [True, False])
def test_to_static(full_graph):
    def step(data):
        total, outputs = paddle.abs(data), []
        dist.all_reduce(total)
        dist.all_gather(outputs, total + dist.get_rank())
        return outputs

    outputs = paddle.jit.to_static(step, full_graph=full_graph)(paddle.to_tensor(values(rank)))
    check(outputs, [EVERYTHING.sum(axis=0) + each for each in everyone])


def test_to_static_leaves_the_input_of_a_collective_alone():
    def step(data):
        output = paddle.zeros([RANKS, 2])
        dist.alltoall_single(output, data)
        return output

    data = paddle.to_tensor(values(rank))
    check(paddle.jit.to_static(step, full_graph=True)(data), EVERYTHING[:, rank])
    check(data, values(rank))


def test_to_static_keeps_a_send_whose_result_is_unused():
    def step(data):
        data = data * 2
        if dist.get_rank() == 0:
            dist.send(data + 1, 1)
        elif dist.get_rank() == 1:
            dist.recv(data, 0)
        return data

    output = paddle.jit.to_static(step, full_graph=True)(paddle.to_tensor(values(rank)))
    check(output, values(0) * 2 + 1 if rank == 1 else values(rank) * 2)
