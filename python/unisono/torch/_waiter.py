"""Runs what must follow the end of host calls: copies, and the callbacks of futures."""

from __future__ import annotations

import atexit
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

IDLE_SECONDS = 1.0
# A callback that takes this long may be waiting for one of those behind it.
PATIENCE_SECONDS = 0.1
EXIT_SECONDS = 2.0

Task = tuple[Callable[[], Any], Callable[[], Any]]

_following: set[threading.Thread] = set()
_is_exiting = threading.Event()


class Waiter:
    """Takes its tasks in order. It has threads only while there are some."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Task] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._runner: threading.Thread | None = None
        self._taken = 0

    def attend(self, wait: Callable[[], Any], follow: Callable[[], Any]) -> None:
        # A callback may well wait for what it asks for here.
        waiter = Waiter() if threading.current_thread() in _following else self
        with waiter._lock:
            waiter._tasks.put((wait, follow))
            if waiter._runner is None:
                waiter._start_runner()

    def _start_runner(self) -> None:
        self._runner = threading.Thread(target=self._run, name="unisono-waiter", daemon=True)
        self._runner.start()
        threading.Thread(target=self._watch, args=[self._runner], daemon=True).start()

    def _watch(self, runner: threading.Thread) -> None:
        stuck_in = None
        while runner.is_alive():
            task = self._taken if runner in _following else None
            with self._lock:
                if task is not None and task == stuck_in and self._runner is runner:
                    return self._start_runner()
            stuck_in = task
            runner.join(PATIENCE_SECONDS)
        return None

    def _run(self) -> None:
        thread = threading.current_thread()
        while self._runner is thread:
            try:
                wait, follow = self._tasks.get(timeout=IDLE_SECONDS)
            except queue.Empty:
                with self._lock:
                    if self._runner is thread and self._tasks.empty():
                        self._runner = None
                continue
            self._taken += 1
            wait()
            _following.add(thread)
            if _is_exiting.is_set():
                _following.discard(thread)
                threading.Event().wait()
            try:
                follow()
            finally:
                # Freeing their tensors enters PyTorch too.
                del wait, follow
                _following.discard(thread)


@atexit.register
def _leave_pytorch() -> None:
    """A thread that is inside PyTorch when the interpreter ends aborts the process."""
    _is_exiting.set()
    deadline = time.monotonic() + EXIT_SECONDS
    while any(it.is_alive() for it in list(_following)) and time.monotonic() < deadline:
        time.sleep(0.001)
