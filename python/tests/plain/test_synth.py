import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from unisono import Communicator, Error, new_id
from unisono.synth import synthesize

TOPOLOGIES = Path(__file__).parents[3] / "examples/topologies"
DGX1 = TOPOLOGIES / "dgx1.toml"


def test_a_result_runs_and_its_sketches_serve_again(tmp_path):
    found = synthesize(DGX1, "all-reduce", "1 GB", name="found", pieces=2)
    assert found.report.bytes == 2**30 and found.report.time_us < found.report.built_in_us

    def average(comm):
        values = np.full(1000, comm.rank, np.float32)
        fitted = comm.with_schedules([found.schedule])
        fitted.all_reduce(values, "avg")
        return set(values), fitted.last_algorithm().split("/")[0]

    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(average, Communicator.local(8, timeout="20s")))
    assert results == [({3.5}, "found")] * 8

    found.save_sketches(tmp_path / "sketches.json")
    again = synthesize(DGX1, "all-gather", 2**30, pieces=2, sketches=tmp_path / "sketches.json")
    assert again.report.method == "sketches"


def test_a_syccl_configuration_names_its_call():
    report = synthesize(TOPOLOGIES / "a100-32-rails-alltoall.json").report
    assert (report.collective, report.bytes) == ("all-to-all", 64 * 2**20)


@pytest.mark.parametrize("stop", [lambda _: False, lambda _: signal.raise_signal(signal.SIGINT)])
def test_a_cancelled_search_keeps_its_best(stop):
    # A process in the background ignores Ctrl-C.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    found = synthesize(DGX1, "all-gather", "1G", progress=stop)
    signal.signal(signal.SIGINT, usual)
    assert found.report.is_cancelled and found.schedule.ranks == 8


def test_an_exception_in_the_callback_comes_out():
    with pytest.raises(ZeroDivisionError):
        synthesize(DGX1, "all-gather", "1G", progress=lambda _: 1 / 0)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"size": "1X"}, '`size` is "1X"'),
        ({"size": 1e9}, "`size` is 1000000000.0, which is no integer"),
        ({"size": None}, "give a `size`"),
        ({"collective": "all-gater"}, "choose from"),
        ({"pieces": -1}, "`pieces` is -1"),
        ({"time_limit": -1}, "`time_limit` must be"),
    ],
)
def test_bad_arguments_are_named(arguments, expected):
    with pytest.raises(Error, match=expected):
        synthesize(DGX1, **{"collective": "all-gather", "size": "1G", **arguments})


def test_a_job_on_unlike_hosts_synthesizes_for_what_it_detects(monkeypatch, tmp_path):
    monkeypatch.setenv("UNISONO_CACHE", str(tmp_path))
    monkeypatch.setenv("UNISONO_INTERFACE", "lo")
    id, speeds = new_id(), ["1G", "10G", "10G", "10G"]

    def rank(number):
        settings = {"host_id": str(number), "interface": "lo", "synthesis": "auto"}
        speed = f"lo={speeds[number]}"
        comm = Communicator.join(id, number, 4, link_speeds=speed, timeout="60s", **settings)
        values = np.full(2**21, number, np.float32)
        comm.all_reduce(values, "sum")
        return values.min(), values.max(), comm.last_algorithm().split("/")[0]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(rank, range(4))) == [(6, 6, "synthesized-for-job-all-reduce")] * 4
