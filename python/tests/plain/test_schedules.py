import runpy
from array import array
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from unisono import Communicator, Error, new_id
from unisono.schedule import Custom, Schedule, input, output, peer, scratch

EXAMPLES = Path(__file__).parents[3] / "examples"
TUTORIAL = runpy.run_path(str(EXAMPLES / "custom_all_reduce.py"))


def on_each(items, body):
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(body, items))


def ring(ranks=3):
    return Schedule.build("my-ring", "all-reduce", ranks, TUTORIAL["ring"], pieces=ranks)


def test_the_ring_tutorial(capsys):
    on_each(Communicator.local(4, timeout="20s"), TUTORIAL["main"])
    printed = capsys.readouterr().out
    assert printed.count("deadlock") == printed.count("by my-ring/") == 4


def test_the_cluster_tutorial(capsys, monkeypatch):
    monkeypatch.setenv("UNISONO_INTERFACE", "lo")
    main, id = runpy.run_path(str(EXAMPLES / "cluster_to_cluster.py"))["main"], new_id()
    islands = "ababc"
    on_each(
        range(5),
        lambda rank: main(Communicator.join(id, rank, 5, island=islands[rank], timeout="20s")),
    )
    printed = capsys.readouterr().out
    assert printed.count("by between-clusters/") == 5 and "rank 4 of island 2" in printed


@pytest.mark.parametrize("name", ["ring.json", "ring.xml"])
def test_a_saved_schedule_serves_its_sizes(tmp_path, name):
    ring().for_sizes(8, 400).save(tmp_path / name)
    loaded = Schedule.load(tmp_path / name)
    assert (loaded.name, loaded.collective, loaded.ranks) == ("my-ring", "all-reduce", 3)
    assert loaded.sizes == (8, 400) and not loaded.is_ordered
    assert (loaded.root, loaded.pieces, len(loaded.notes)) == (None, 3, name.endswith("xml"))
    assert Schedule.parse(loaded.to_json()).to_json() == loaded.to_json()

    def body(comm):
        used = []
        for count in (100, 101):
            values = array("i", [comm.rank]) * count
            comm.all_reduce(values)
            assert set(values) == {3}
            used.append(comm.last_algorithm().startswith("my-ring/"))
        comm.barrier()
        return used

    for schedules in (tmp_path, [loaded], iter([loaded])):
        assert on_each(Communicator.local(3, schedules=schedules), body) == [[True, False]] * 3


def test_options_reach_the_steps():
    def write(r, rounded):
        r.copy(input(0), [peer(it) for it in r.peers()], channel="packets", lane=1)
        first, second, third = (input(0) if it == r.rank else peer(it) for it in range(3))
        r.reduce([first, second], scratch(0), rounded=rounded)
        r.reduce([scratch(0), third], output(0))

    def build(rounded, channel):
        return Schedule.build("s", "all-reduce", 3, lambda r: write(r, rounded), channel=channel)

    assert [build(rounded, "packets").roundings for rounded in (False, True)] == [1, 2]
    with pytest.raises(Error, match=r"sends over packets, but .* receives over bulk"):
        build(False, "bulk")


def test_custom_collectives():
    def swap_halves(r):
        other = r.ahead(1)
        r.island_transfer((r.rank, 0), (other, 1))
        r.island_transfer((other, 0), (r.rank, 1))
        r.copy(input(1), output(0))

    def fold_halves(r):
        r.reduce([input(0), input(1)], output(0))

    crossed = Custom(2, 2, lambda rank, segment: [(1 - rank, 0) if segment else (rank, 1)])
    folded = Custom(2, 1, lambda rank, _: [(rank, 0), (rank, 1)])
    schedules = [
        Schedule.build("swap", crossed, 2, swap_halves),
        Schedule.build("fold", folded, 2, fold_halves),
    ]

    def body(comm):
        values, folded = array("i", [10 * comm.rank, 10 * comm.rank + 1]), array("i", [0])
        comm.custom("swap", values, values)
        comm.custom("fold", values, folded, "sum")
        with pytest.raises(Error, match="needs an operator"):
            comm.custom("fold", values, folded)
        comm.barrier()
        return [*values, *folded]

    assert on_each(Communicator.local(2, schedules=schedules), body) == [[1, 10, 11], [11, 0, 11]]


@pytest.mark.parametrize(
    ("collective", "write", "message"),
    [
        ("all-reduce", lambda r: r.copy(input(0), output(0)), "output chunk 0 of rank 0 ends with"),
        ("all-reduce", lambda r: r.copy(input(-1), output(0)), "`input` is -1"),
        ("all-reduce", lambda r: input(1 / 2), "`input` is 0.5, which is no integer; `//`"),
        ("all-reduce", lambda r: peer(2**64), "too large"),
        ("all-reduce", lambda r: r.ahead(0.5), "`distance` is 0.5"),
        ("all-reduce", lambda r: r.copy(input(1), output(1)), "`pieces` is 1, and these"),
        ("all-reduce", lambda r: r.reduce({input(0), peer(1)}, output(0)), "`sources` is a set"),
        ("all-reduce", lambda r: r.island_transfer(0, 1), "`source` is 0, .* a rank and a chunk"),
        ("all-reduce", lambda r: r.island_reduce(0, 0, [], channel="x"), "unknown channel `x`"),
        (None, print, "must be a name or a `Custom`"),
        (Custom(1, 1, lambda *_: (1, 0)), print, r"`result\(0, 0\)\[0\]` is 1"),
        ("all-reduce", lambda r: r.copy(input(0), 1), "1 is no place"),
        ("all-reduce", lambda r: r.copy(input(0), peer(1), channel="x"), "unknown channel `x`"),
        ("allreduce", print, "unknown collective"),
        (Custom(1, 1, lambda *_: [(5, 0)]), lambda r: None, "rank 5, which does not exist"),
    ],
)
def test_mistakes_are_named(collective, write, message):
    with pytest.raises(Error, match=message):
        Schedule.build("wrong", collective, 2, write)


def test_a_place_is_compared_and_shown_but_not_taken_apart():
    assert len({input(1), input(np.int64(1)), input(2), output(1)}) == 3
    assert input(1) != ("input", 1)
    assert repr(peer(2)) == "peer(2)"
    assert [name for name in dir(peer(2)) if not name.startswith("_")] == []
    with pytest.raises(TypeError):
        _kind, _number = peer(2)


def test_islands_may_come_from_numpy():
    def write(r):
        assert r.island_count == 2
        TUTORIAL["ring"](r)

    def build(islands):
        return Schedule.build("s", "all-reduce", np.int64(3), write, pieces=3, islands=islands)

    for islands in (np.array([0, 0, 1]), list(np.arange(3, dtype=np.uint8) // 2)):
        assert build(islands).to_json() == build([0, 0, 1]).to_json()
    for islands, message in [
        (2, "one for each rank"),
        (np.int64(0), "one for each rank"),
        (np.arange(3) / 2, r"`islands\[0\]` is .*no integer"),
        ({0, 1, 2}, "is a set"),
    ]:
        with pytest.raises(Error, match=message):
            build(islands)


def test_explain_says_what_becomes_of_a_schedule(tmp_path):
    ring().save(tmp_path / "ring.xml")
    comm, *_ = Communicator.local(3, schedules=tmp_path)
    assert "`my-ring` serves it" in comm.explain("all-reduce", "f16", 64)
    assert "rounds partial sums to f16" in comm.explain("all-reduce", "f16", 64, "avg")
    for arguments, message in [
        (("all-gather", "f16", 64, "avg"), "takes no operator"),
        (("all-reduce", "f16", 64, "xor"), "takes integers"),
        (("all-reduce", np.float16, 64), "`data_type` is .* no string"),
        (("all-reduce", "float", 64), "choose from"),
    ]:
        with pytest.raises(Error, match=message):
            comm.explain(*arguments)


def test_other_errors(tmp_path):
    with pytest.raises(Error, match="`schedules` is a set"):
        Communicator.local(3, schedules={ring()})
    with pytest.raises(Error, match=r"must end in \.json or \.xml"):
        ring().save(tmp_path / "ring.yaml")
    with pytest.raises(ZeroDivisionError):
        Schedule.build("wrong", "all-reduce", 2, lambda r: 1 / r.rank)
    with pytest.raises(Error, match="is for 3 ranks"):
        Communicator.local(2, schedules=ring())
    with pytest.raises(Error, match="reads a file"):
        Communicator.local(2, schedules=["ring.json"])
    with pytest.raises(Error, match="cannot read"):
        Schedule.load("absent.json")
