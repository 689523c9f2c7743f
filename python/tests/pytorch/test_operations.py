"""Each check runs on three ranks, on any kind of device."""

import gc
import json
import time

import pytest
from jobs import dist, job, needs_gpu, torch

RANKS = 3
Op = dist.ReduceOp
CHECKS = []
check = CHECKS.append


def data(rank, *shape, dtype=torch.float32):
    count = torch.Size(shape).numel()
    values = (torch.arange(count) % 7 + 2 * rank + 1).reshape(shape)
    if dtype == torch.bool:
        return values % 3 == 0
    return (values * (1 + 2j) if dtype.is_complex else values).to(dtype)


def total(*shape, dtype=torch.float32):
    return sum(data(rank, *shape, dtype=dtype) for rank in range(RANKS)).to(dtype)


def same(found, expected):
    assert found.dtype == expected.dtype and torch.equal(found.cpu(), expected), (found, expected)


class Placer:
    """Puts values on a device: as they are, or as a column of a matrix whose others must stay 0."""

    def __init__(self, device, is_strided):
        self.device, self.is_strided, self.matrices = device, is_strided, []

    def __call__(self, values):
        if not self.is_strided:
            return values.to(self.device, copy=True)
        self.matrices.append(torch.zeros(*values.shape, 3, dtype=values.dtype, device=self.device))
        return self.matrices[-1][..., 1].copy_(values)

    def check_neighbours(self):
        assert not any(matrix[..., ::2].any() for matrix in self.matrices)


def each_collective(rank, put, dtype, shape, is_async):
    def own(of=rank, lead=()):
        return data(of, *lead, *shape, dtype=dtype)

    def blank(*lead):
        return put(torch.zeros(*lead, *shape, dtype=dtype))

    def call(collective, *arguments, **keywords):
        work = collective(*arguments, **keywords, async_op=is_async)
        if is_async:
            work.wait()

    call(dist.all_reduce, tensor := put(own()))
    same(tensor, total(*shape, dtype=dtype))
    call(dist.reduce, tensor := put(own()), 1)
    same(tensor, total(*shape, dtype=dtype) if rank == 1 else own())
    call(dist.broadcast, tensor := put(own()), 2)
    same(tensor, own(2))

    everyone = torch.stack([own(it) for it in range(RANKS)])
    call(dist.all_gather, parts := [blank() for _ in range(RANKS)], put(own()))
    same(torch.stack(parts), everyone)
    call(dist.all_gather_into_tensor, whole := blank(RANKS), put(own()))
    same(whole, everyone)
    call(
        dist.gather, put(own()), parts := [blank() for _ in range(RANKS)] if rank == 1 else None, 1
    )
    if parts:
        same(torch.stack(parts), everyone)

    rows = own(lead=[RANKS])
    call(dist.scatter, tensor := blank(), [put(row) for row in rows] if rank == 0 else None, 0)
    same(tensor, own(0, [RANKS])[rank])
    call(dist.reduce_scatter, tensor := blank(), [put(row) for row in rows])
    same(tensor, total(RANKS, *shape, dtype=dtype)[rank])
    call(dist.reduce_scatter_tensor, tensor := blank(), put(rows))
    same(tensor, total(RANKS, *shape, dtype=dtype)[rank])

    transposed = torch.stack([own(it, [RANKS])[rank] for it in range(RANKS)])
    call(dist.all_to_all, parts := [blank() for _ in range(RANKS)], [put(row) for row in rows])
    same(torch.stack(parts), transposed)
    call(dist.all_to_all_single, whole := blank(RANKS), put(rows))
    same(whole, transposed)

    previous, tensor = (rank - 1) % RANKS, blank()
    ring = [
        dist.P2POp(dist.irecv, tensor, previous),
        dist.P2POp(dist.isend, put(own()), (rank + 1) % RANKS),
    ]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    same(tensor, own(previous))


@check
def every_collective_on_every_kind_of_tensor(rank, device):
    kinds = [
        (dtype, (2, 5)) for dtype in (torch.bfloat16, torch.bool, torch.complex64, torch.int16)
    ]
    for dtype, shape in [
        (torch.float32, (0,)),
        (torch.int64, (1,)),
        (torch.float32, (3, 50_001)),
        *kinds,
    ]:
        for is_strided, is_async in [(False, False), (True, True), (False, True), (True, False)]:
            put = Placer(device, is_strided)
            each_collective(rank, put, dtype, shape, is_async)
            put.check_neighbours()


@check
def operators(rank, device):
    each = [data(it, 9, dtype=torch.int32) for it in range(RANKS)]
    a, b, c = each
    for op, expected in [
        (Op.PRODUCT, a * b * c), (Op.MIN, a), (Op.MAX, c), (Op.AVG, b),
        (Op.BAND, a & b & c), (Op.BOR, a | b | c), (Op.BXOR, a ^ b ^ c),
    ]:  # fmt: skip
        dist.all_reduce(tensor := each[rank].to(device, copy=True), op)
        same(tensor, expected)
    for factor in (0.5 * (rank + 1), torch.tensor([0.5 * (rank + 1)], device=device)):
        dist.all_reduce(tensor := data(rank, 9).to(device), dist._make_nccl_premul_sum(factor))
        same(tensor, (a + 2 * b + 3 * c) / 2)


@check
def uneven_parts(rank, device):
    sizes = [2, 0, 5]
    parts = [torch.zeros(size, 2, device=device) for size in sizes]
    dist.all_gather(parts, data(rank, sizes[rank], 2).to(device))
    same(torch.cat(parts), torch.cat([data(it, size, 2) for it, size in enumerate(sizes)]))
    dist.reduce_scatter(parts[rank], list(data(rank, 7, 2).to(device).split(sizes)))
    same(parts[rank], total(7, 2).split(sizes)[rank])
    received = torch.zeros(RANKS * sizes[rank], 2, device=device)
    dist.all_to_all_single(received, data(rank, 7, 2).to(device), [sizes[rank]] * RANKS, sizes)
    same(received, torch.cat([data(it, 7, 2).split(sizes)[rank] for it in range(RANKS)]))


@check
def objects(rank, device):
    dist.all_gather_object(everyone := [None] * RANKS, {"rank": "x" * rank})
    assert everyone == [{"rank": "x" * it} for it in range(RANKS)]
    dist.broadcast_object_list(values := [rank, None if rank else "a"], 0)
    assert values == [0, "a"]
    dist.gather_object(rank, gathered := [None] * RANKS if rank == 2 else None, 2)
    dist.scatter_object_list(own := [None], gathered and gathered[::-1], 2)
    assert own == [2 - rank]
    if rank == 0:
        dist.send_object_list(["hello", 1], 1)
    elif rank == 1:
        assert dist.recv_object_list(values, src=0) == 0 and values == ["hello", 1]


@check
def coalesced(rank, device):
    shapes = [
        ((4,), torch.float32),
        ((2, 3), torch.int64),
        ((0,), torch.float32),
        ((5,), torch.float32),
    ]
    shards = [data(rank, *shape, dtype=dtype).to(device) for shape, dtype in shapes]
    wholes = [it.new_zeros(RANKS, *it.shape) for it in shards]
    with dist._coalescing_manager(device=device):
        for whole, shard in zip(wholes, shards, strict=True):
            dist.all_gather_into_tensor(whole, shard)
    with dist._coalescing_manager(async_ops=True) as manager:
        for shard in shards:
            dist.all_reduce(shard)
    manager.wait()
    for (shape, dtype), whole, shard in zip(shapes, wholes, shards, strict=True):
        same(whole, torch.stack([data(it, *shape, dtype=dtype) for it in range(RANKS)]))
        same(shard, total(*shape, dtype=dtype))
    with dist._coalescing_manager():
        for whole, shard in zip(wholes, shards, strict=True):
            dist.reduce_scatter_tensor(shard, whole)
    for (shape, dtype), shard in zip(shapes, shards, strict=True):
        same(shard, RANKS * data(rank, *shape, dtype=dtype))

    pair = [data(rank, 4).to(device), data(rank, 2, 3).to(device)]
    by_rank = [[torch.zeros_like(it) for it in pair] for _ in range(RANKS)]
    dist.all_gather_coalesced(by_rank, pair)
    for it, (first, second) in enumerate(by_rank):
        same(first, data(it, 4))
        same(second, data(it, 2, 3))


@check
def tags_are_matched_in_any_order(rank, device):
    sizes = {7: 3, 1 << 30: 400_000, 9: 0}
    if rank == 0:
        works = [
            dist.isend(data(tag % 5, size).to(device), 2, tag=tag) for tag, size in sizes.items()
        ]
        works.append(dist.isend(data(4, 3).to(device), 2, tag=7))
        for work in works:
            work.wait()
    elif rank == 2:
        for tag, size, of in [(9, 0, 4), (1 << 30, 400_000, (1 << 30) % 5), (7, 3, 2), (7, 3, 4)]:
            dist.recv(tensor := torch.zeros(size, device=device), 0, tag=tag)
            same(tensor, data(of, size))


@check
def any_source(rank, device):
    if rank != 1:
        time.sleep(0.02 * rank)
        return dist.send(data(rank, 100_000).to(device), 1, tag=5)
    sources = []
    for _ in range(2):
        sources.append(dist.recv(tensor := torch.zeros(100_000, device=device), tag=5))
        same(tensor, data(sources[-1], 100_000))
    assert sorted(sources) == [0, 2]
    return None


@check
def single_sends_do_not_wait_for_collectives(rank, device):
    tensor = data(rank, 3_000_000).to(device)
    if rank < 2:
        (dist.send if rank == 0 else dist.recv)(tensor[:1], 1 - rank)
    work = dist.isend(tensor, 1) if rank == 0 else None
    dist.barrier()
    if rank == 1:
        dist.recv(tensor, 0)
        same(tensor, data(0, 3_000_000))
    if work:
        work.wait()


@check
def subgroups(rank, device):
    for members in ([0, 2], [1], [1, 2]):
        group = dist.new_group(members)
        if rank in members:
            dist.broadcast(tensor := data(rank, 5).to(device), members[-1], group)
            same(tensor, data(members[-1], 5))
            dist.barrier(group)
            dist.destroy_process_group(group)


@check
def futures_and_forgotten_work(rank, device):
    doubled = dist.all_reduce(data(rank, 1000).to(device), async_op=True).get_future()
    same(doubled.then(lambda it: it.value()[0] * 2).wait(), 2 * total(1000))
    forgotten = torch.zeros(200_000, 2, device=device)[:, 0].copy_(data(rank, 200_000))
    dist.all_reduce(forgotten, async_op=True)
    dist.all_reduce(data(rank, 200_000).to(device), async_op=True)
    gc.collect()
    scribbled = torch.full((200_000,), -1.0, device=device)
    dist.barrier()
    deadline = time.monotonic() + 10
    while not torch.equal(forgotten.cpu(), total(200_000)):
        assert time.monotonic() < deadline
    assert (scribbled == -1).all()


@check
def functional_collectives(rank, device):
    import torch.distributed._functional_collectives as functional

    group = dist.group.WORLD
    same(functional.all_reduce(data(rank, 6).to(device), "sum", group) + 0, total(6))
    gathered = functional.all_gather_tensor(data(rank, 2).to(device), 0, group)
    same(gathered + 0, torch.cat([data(it, 2) for it in range(RANKS)]))
    scattered = functional.reduce_scatter_tensor(data(rank, 6).to(device), "sum", 0, group)
    same(scattered + 0, total(6).chunk(RANKS)[rank])


def every_operation(rank, device):
    """Functional collectives are left out: they add no call of ours, but seconds of imports."""
    for body in CHECKS:
        if body.__name__ != "functional_collectives":
            body(rank, device)
            dist.barrier()


@pytest.mark.parametrize("layout", ["cpu", "hosts"])
@pytest.mark.parametrize("body", CHECKS)
def test_on_cpus(body, layout):
    job(body, layout=layout)


@needs_gpu
@pytest.mark.parametrize("layout", ["cuda", "mixed"])
def test_on_a_gpu(layout):
    def all_checks(rank, device):
        for body in CHECKS:
            body(rank, device)
            dist.barrier()

    job(all_checks, layout=layout)


def test_an_asynchronous_call_goes_on_while_python_computes():
    def body(rank, _):
        if rank == 1:
            dist.recv(torch.zeros(1), 0)
        work = dist.all_reduce(tensor := data(rank, 1 << 20), async_op=True)
        if rank == 0:
            assert not work.get_future().done()
            dist.send(torch.zeros(1), 1)
        deadline = time.monotonic() + 10
        while not torch.equal(tensor, data(0, 1 << 20) + data(1, 1 << 20)):
            assert time.monotonic() < deadline
        work.wait()

    job(body, ranks=2)


def test_coalesced_calls_are_one_transfer(tmp_path, monkeypatch):
    monkeypatch.setenv("UNISONO_TRACE", str(tmp_path / "%r.json"))

    def body(rank, _):
        with dist._coalescing_manager():
            for size in (100, 20, 3):
                dist.all_reduce(data(rank, size))

    job(body, ranks=2)
    events = json.loads((tmp_path / "0.json").read_text().rstrip().rstrip(",") + "]")
    [call] = [event["name"] for event in events if event["name"].startswith("all-reduce")]
    assert "count 123" in call


@needs_gpu
def test_streams_and_graphs():
    def body(rank, device):
        side, tensor = torch.cuda.Stream(), torch.zeros(1 << 22, device=device)
        dist.all_reduce(tensor)
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(50_000_000)
            work = dist.all_reduce(tensor.fill_(rank + 1), async_op=True)
        assert not work.is_completed()
        work.wait()
        assert (tensor == 3).all()

        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            dist.all_reduce(tensor)
            dist.all_reduce(tensor, async_op=True).wait()
        for replay in range(3):
            tensor.fill_(rank + replay)
            graph.replay()
            assert (tensor == 2 * (2 * replay + 1)).all()

    job(body, ranks=2, layout="cuda")
