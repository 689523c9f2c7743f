"""Runs a function on several ranks, each a forked process."""

import multiprocessing
import os
import time
import traceback

import pytest

SECONDS = 120


def need(module):
    """Imports it, or skips the test. In CI, only tests that need a GPU may skip."""
    if os.environ.get("CI") == "true":
        return __import__(module)
    return pytest.importorskip(module)


def on_ranks(count, body):
    """Returns what `body(rank)` gives on each rank, and fails if any does."""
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
    return [results.get(rank) for rank in range(count)]
