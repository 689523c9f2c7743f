"""Runs a function on several ranks, each a forked process."""

import multiprocessing
import os
import subprocess
import sys
import time
import traceback

import pytest

SECONDS = 120
IS_GPU_REQUIRED = os.environ.get("UNISONO_TEST_REQUIRE_GPU", "") not in ("", "0", "false")


def skip(reason):
    """Skips the test, or fails it in CI."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI needs this test, but: {reason}")
    pytest.skip(reason)


def need(module):
    """Imports it, or skips the test. In CI, only tests that need a GPU may skip."""
    if os.environ.get("CI") == "true":
        return __import__(module)
    return pytest.importorskip(module)


def need_cupy():
    """Imports it, or skips the test. A GPU can be required, but CuPy stays optional."""
    # In another process, since ranks cannot use CUDA if it was started before their fork.
    probe = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)"
    if subprocess.call([sys.executable, "-c", probe], stderr=subprocess.DEVNULL, timeout=SECONDS):
        if IS_GPU_REQUIRED:
            pytest.fail("a GPU is required, but NVIDIA's driver is missing or finds none")
        pytest.skip("it needs a GPU")
    return pytest.importorskip("cupy", reason="it needs CuPy")


def on_ranks(count, body, exiting=()):
    """Returns what `body(rank)` gives on each rank, and fails if any does.

    The ranks in `exiting`, and no others, must exit with status 0 instead of returning.
    """
    context = multiprocessing.get_context("fork")
    outcomes = context.SimpleQueue()

    def run(rank):
        os.environ["UNISONO_INTERFACE"] = "lo"
        try:
            outcomes.put((rank, None, body(rank)))
        except BaseException:
            outcomes.put((rank, traceback.format_exc(), None))

    processes = [context.Process(target=run, args=(rank,)) for rank in range(count)]
    for process in processes:
        process.start()
    results, deadline = {}, time.monotonic() + SECONDS
    try:
        while any(it.is_alive() for it in processes) or not outcomes.empty():
            assert time.monotonic() < deadline, f"only ranks {list(results)} have finished"
            if outcomes.empty():
                time.sleep(0.005)
                continue
            rank, failure, results[rank] = outcomes.get()
            assert failure is None, f"rank {rank}: {failure}"
    finally:
        for process in processes:
            process.kill()
            process.join()
    assert [it.exitcode for it in processes] == [0] * count
    exited = set(range(count)) - set(results)
    assert exited == set(exiting), f"ranks {sorted(exited)} exited early, not {sorted(exiting)}"
    return [results.get(rank) for rank in range(count)]
