import array
import gc
import os
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from ranks import need, on_ranks

import unisono
from unisono import Communicator, Error

np = need("numpy")
RANKS = 3


def on_threads(body, ranks=RANKS, **settings):
    """They could not all wait at once if a call kept the interpreter's lock."""
    with ThreadPoolExecutor(ranks) as threads:
        return list(threads.map(body, Communicator.local(ranks, **{"timeout": "20s", **settings})))


def data(rank, count, dtype="f4"):
    return (np.arange(count) % 11 + 3 * rank + 1).astype(dtype)


def total(count, dtype="f4"):
    return sum(data(rank, count, dtype) for rank in range(RANKS))


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class Image:
    """As Pillow's, whose interface has a copy of its pixels."""

    @property
    def __array_interface__(self):
        return {"typestr": "|u1", "shape": (4,), "data": b"abcd", "version": 3}


@pytest.mark.parametrize("count", [0, 1, 100_003])
def test_every_collective(count):
    def body(comm):
        rank, root = comm.rank, 1
        whole, out, shard = data(rank, RANKS * count), np.zeros(RANKS * count, "f4"), data(0, count)
        own = slice(rank * count, (rank + 1) * count)
        comm.all_reduce(whole, out=out)
        assert np.array_equal(out, total(RANKS * count))
        comm.reduce_scatter(whole, shard, "avg")
        assert np.array_equal(shard, data(1, RANKS * count)[own])
        comm.all_gather(shard, out)
        assert np.array_equal(out, data(1, RANKS * count))
        comm.all_to_all(whole, out)
        assert np.array_equal(
            out, np.concatenate([data(it, RANKS * count)[own] for it in range(3)])
        )
        comm.scatter(whole if rank == root else None, shard, root)
        comm.gather(shard, out if rank == 2 else None, 2)
        assert rank != 2 or np.array_equal(out, data(root, RANKS * count))
        comm.reduce(whole, root, "max")
        assert np.array_equal(whole, data(2 if rank == root else rank, RANKS * count))
        comm.broadcast(whole, 0)
        assert np.array_equal(whole, data(0, RANKS * count))
        comm.barrier()

    on_threads(body)


@pytest.mark.parametrize("wrap", [lambda it: it, OnlyDLPack])
@pytest.mark.parametrize(
    "dtype", ["i1", "u1", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
)
def test_every_type_by_each_protocol(dtype, wrap):
    def body(comm):
        values = data(comm.rank, 12, dtype).reshape(3, 4) * (1j if dtype[0] == "c" else 1)
        values = values.astype(dtype)
        comm.all_reduce(wrap(values))
        return values.ravel()

    for result in on_threads(body):
        assert np.array_equal(result, total(12, dtype) * (1j if dtype[0] == "c" else 1))


def test_bfloat16_is_summed_in_float32():
    bfloat16 = need("ml_dtypes").bfloat16

    def body(comm):
        values = np.array([256 if comm.rank == 0 else 1], bfloat16)
        comm.all_reduce(values)
        return float(values[0])

    assert on_threads(body, ranks=5) == [260] * 5


def test_any_plain_data_moves_with_variable_counts():
    record = np.dtype([("Odd", "i2"), ("name", "S3")])

    def body(comm):
        counts = [2, 0, 1]
        shard = np.array([(comm.rank, b"abc")] * counts[comm.rank], record)
        whole = np.zeros(3, record)
        comm.all_gather(shard, whole, counts=counts)
        assert whole.tolist() == [(0, b"abc"), (0, b"abc"), (2, b"abc")]

        received = array.array("h", [0] * RANKS * counts[comm.rank])
        sent = array.array("h", [10 * comm.rank + it for it in range(3)])
        comm.all_to_all(
            sent, received, input_counts=counts, output_counts=[counts[comm.rank]] * RANKS
        )
        assert received.tolist() == [[0, 1, 10, 11, 20, 21], [], [2, 12, 22]][comm.rank]

        text = b"hello" if comm.rank == 0 else bytearray(5)
        comm.broadcast(text, 0)
        assert text == b"hello"

    on_threads(body)


@pytest.mark.parametrize("counts", [lambda: np.array([200], "u1"), lambda: iter([200])])
def test_counts_may_be_narrow_integers_or_an_iterator(counts):
    [comm], whole = Communicator.local(1), np.zeros(200, "c8")
    comm.all_gather(data(0, 200, "c8"), whole, counts=counts())
    assert np.array_equal(whole, data(0, 200, "c8"))


def test_a_group_in_the_background_keeps_its_buffers():
    released = threading.Event()

    def body(comm):
        outgoing, incoming = data(comm.rank, 1 << 20), np.zeros(1 << 20, "f4")
        alive = weakref.ref(outgoing)
        if comm.rank == 1:
            released.wait(20)
        with comm.group(wait=False) as group:
            group.send(outgoing, 1 - comm.rank)
            group.recv(incoming, 1 - comm.rank)
        if comm.rank == 0:
            assert not group.wait(timeout=0.01) and not group.is_done()
            del group, outgoing
            gc.collect()
            assert alive() is not None
            released.set()
        else:
            assert group.wait() and np.array_equal(incoming, data(0, 1 << 20))
        comm.barrier()

    on_threads(body, ranks=2)


def test_bad_input_is_named_and_harms_nothing():
    [comm], values = Communicator.local(1), data(0, 8)
    for call, cause in [
        (lambda: comm.all_reduce(values[::2]), "not contiguous"),
        (lambda: comm.all_reduce(OnlyDLPack(values.reshape(2, 4).T)), "not contiguous"),
        (lambda: comm.all_reduce(b"abcd"), "read-only"),
        (lambda: comm.all_reduce([1.0]), "is a list"),
        (lambda: comm.broadcast(np.array([None]), 0), "Python objects"),
        (lambda: comm.broadcast(np.zeros(2, [("a", "O"), ("b", "i8")]), 0), "Python objects"),
        (lambda: comm.broadcast(np.zeros(2, [("a", "i8"), ("b", "O", 2)]), 0), "Python objects"),
        (lambda: comm.broadcast(Image(), 0), "gives no address"),
        (lambda: comm.all_reduce(values.astype("i2"), None), "unknown operator None"),
        (lambda: comm.reduce(values, 0, None), "unknown operator None"),
        (lambda: comm.reduce_scatter(values, values, None), "unknown operator None"),
        (lambda: comm.all_reduce(values, values), "unknown operator array"),
        (lambda: comm.all_reduce(values, "total"), "unknown operator 'total'"),
        (lambda: comm.all_reduce(values.astype("i2")), "sum of i16"),
        (lambda: comm.all_reduce(values.astype(">f4")), "cannot take the sum"),
        (lambda: comm.all_reduce(values.astype("c8"), "max"), "max of c64"),
        (lambda: comm.all_reduce(values, "xor"), "takes integers"),
        (lambda: comm.all_reduce(values, out=values.astype("f8")), "holds f32, but the output f64"),
        (lambda: comm.all_gather(values, values[:3].copy()), "needs 8"),
        (lambda: comm.broadcast(values, 1), "`root` is 1"),
        (lambda: comm.send(values, -1), "negative"),
        (lambda: comm.recv(values, 2**70), "`source` is .* too large"),
        (lambda: comm.broadcast(values, 0.0), "`root` is 0.0, which is no integer"),
        (lambda: comm.all_gather(values, values, counts=8), "`counts` is 8, but must be a list"),
        (lambda: comm.all_gather(values, values, counts=[8.0]), r"`counts\[0\]` is 8.0"),
        (lambda: comm.custom(1, values, values), "`name` is 1"),
        (lambda: comm.split(2**32), "`color` is .* too large"),
        (lambda: comm.split(0, 2**63), "`key` is .* 64 bits"),
        (lambda: comm.grow("abc", 2), "`id` is a str"),
        (lambda: comm.on(-1), "`stream` is -1"),
        (lambda: setattr(comm, "role", 1), "`role` is 1"),
        (lambda: comm.group().wait("1s"), "`timeout` is '1s'"),
        (lambda: comm.group().__enter__().is_done(), "start at the end"),
        (lambda: Communicator.local(1, device="cuda:0"), "`device` is 'cuda:0'"),
        (lambda: Communicator.local(2**40), "`ranks` is 1099511627776, but .* from 1 to"),
        (lambda: Communicator.local(0), "`ranks` is 0, but .* from 1 to"),
        (lambda: Communicator.from_env(device=-1), "`device` is -1"),
        (lambda: Communicator.join("abc", 0, 1), "`id` is a str"),
        (lambda: comm.group().barrier(), "inside its `with` block"),
        (lambda: comm.on(0).all_reduce(values), "must all be on the GPU"),
        (lambda: Communicator.local(1, timout="1s"), "unknown setting `timout`"),
        (lambda: Communicator.join(b"short", 0, 1), "invalid unique id"),
    ]:
        with pytest.raises(Error, match=cause) as raised:
            call()
        assert raised.value.kind == "invalid-argument"
    comm.all_reduce(values)
    comm.close()
    with pytest.raises(Error, match="closed"):
        comm.barrier()


def test_survivors_shrink_split_and_grow(monkeypatch):
    monkeypatch.setenv("UNISONO_INTERFACE", "lo")
    first, second = unisono.new_id(), unisono.new_id()

    def members(comm, own):
        everyone = np.zeros(comm.ranks, "i8")
        comm.all_gather(np.array([own]), everyone)
        return everyone.tolist()

    def body(rank):
        comm = Communicator.join(first, rank, RANKS, timeout="20s")
        if rank == 1:
            comm.close()
            return members(Communicator.join(second, 2, RANKS, timeout="20s"), rank)
        with pytest.raises(Error, match="rank 1") as raised:
            comm.barrier()
        assert (raised.value.kind, raised.value.rank) == ("peer-lost", 1)
        smaller = comm.shrink()
        assert members(smaller.split(0, -rank), rank) == [2, 0]
        return members(smaller.grow(second, RANKS), rank)

    assert on_ranks(RANKS, body) == [[0, 2, 1]] * RANKS


@pytest.mark.parametrize("wait", ["call", "queued call", "group", "join", "split"])
def test_ctrl_c_interrupts_a_wait(wait):
    def body(_):
        comm, _absent = Communicator.local(2, timeout="60s")
        # A shell starts its background jobs with this signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        started = time.monotonic()
        if wait in ("queued call", "group"):
            with comm.group(wait=False) as group:
                group.barrier()
        with pytest.raises(KeyboardInterrupt):
            {
                "group": lambda: group.wait(),
                "join": lambda: Communicator.join(unisono.new_id(), 0, 2),
                "split": lambda: comm.split(0),
            }.get(wait, comm.barrier)()
        assert time.monotonic() - started < 5
        if "call" in wait:
            with pytest.raises(Error, match="aborted"):
                comm.check()

    on_ranks(1, body)


def test_the_c_library_comes_with_the_package():
    import ctypes

    version = ctypes.c_char_p()
    assert ctypes.CDLL(unisono.library_path()).unisonoGetVersion(ctypes.byref(version)) == 0
    assert version.value.decode() == unisono.__version__
    assert (unisono.include_path() / "unisono.h").is_file()


def test_a_numpy_scalar_can_be_sent_but_not_written():
    [comm], whole = unisono.Communicator.local(1), np.zeros(1)
    with comm.group() as group:
        group.all_gather(np.float64(1.5), whole)
        np.full(1, 9.0)  # It would take the place of a copy that had been freed.
    assert whole[0] == 1.5
    with pytest.raises(unisono.Error, match="read-only"):
        comm.all_reduce(np.float64(1))


def test_explicit_compression_and_roles(tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text(
        "[runtime]\nmode = 'training'\n[autotune]\nenabled = false\n[training.classifier]\n"
        "data_parallel_size = 1\ntensor_parallel_size = 3\npipeline_parallel_size = 1\n"
        "[training.tp.all_reduce.default]\ncompressor = 'taco'\n"
    )

    def body(comm):
        values = data(comm.rank, 1000)
        with comm.group(compressed=True) as group:
            group.all_reduce(values)
        assert (comm.role, comm.last_algorithm()) == ("tp", "twoshot/taco")
        assert 0 < np.linalg.norm(values - total(1000)) < 0.1 * np.linalg.norm(total(1000))
        comm.role = None
        with pytest.raises(Error, match="no role"), comm.group(compressed=True) as group:
            group.all_reduce(values)

    on_threads(body, config=policy)


def test_a_setting_of_none_is_not_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNISONO_TIMEOUT", "150ms")
    comm, _absent = Communicator.local(2, timeout=None, trace=None, algorithm=None)
    with pytest.raises(Error, match="150ms"):
        comm.barrier()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("value", [b"secret", ["a"], object()])
def test_a_setting_is_never_taken_by_its_repr(value):
    with pytest.raises(Error, match=r"`secret` is a \w+, but must be text"):
        Communicator.local(1, secret=value)


def test_a_time_may_be_a_number_of_seconds():
    comm, _absent = Communicator.local(2, timeout=0.25, liveness_timeout=30)
    with pytest.raises(Error, match="250ms") as raised:
        comm.barrier()
    assert raised.value.kind == "timeout"
    Communicator.local(1, timeout=float("inf"))[0].barrier()
    for seconds in (0, -1, float("nan")):
        with pytest.raises(Error, match="`timeout` must be a number of seconds above 0"):
            Communicator.local(1, timeout=seconds)
