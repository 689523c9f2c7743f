"""Calls that are under way: on the host's background threads, or on a stream of our own."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections import deque
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from unisono._error import Error
from unisono._native import Comm, Ticket
from unisono.torch._errors import translate
from unisono.torch._transfer import Transfer

NO_TIMEOUT = timedelta(0)


class HostWork(dist.Work):
    """`wait` blocks the thread."""

    def __init__(self, tickets: list[Ticket], transfer: Transfer, waiter: Waiter) -> None:
        super().__init__()
        self._tickets, self._transfer, self._waiter = tickets, transfer, waiter
        self._future: Any = None
        self._lock = threading.Lock()
        # The results must reach their tensors even if nobody ever waits.
        if transfer.copies:
            waiter.attend(self._complete)

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        seconds = timeout.total_seconds() if timeout and timeout > NO_TIMEOUT else None
        try:
            for ticket in self._tickets:
                if not ticket.wait(seconds):
                    raise Error(
                        f"the call is still waiting for other ranks after {timeout}", "timeout"
                    )
        except Error as error:
            raise translate(error) from error
        with self._lock:
            self._transfer.finish()
        return True

    def is_completed(self) -> bool:
        if not all(ticket.is_done() for ticket in self._tickets):
            return False
        with contextlib.suppress(dist.DistBackendError):
            self.wait()
        return True

    def is_success(self) -> bool:
        return self.is_completed() and self.exception() is None

    def exception(self) -> Any:
        try:
            self.is_completed() and self.wait()
        except dist.DistBackendError as error:
            return error
        return None

    def source_rank(self) -> int:
        sources = [ticket.source for ticket in self._tickets if ticket.source is not None]
        return sources[0] if sources else -1

    _source_rank = source_rank

    def result(self) -> list[torch.Tensor]:
        return self._transfer.results

    def get_future(self) -> Any:
        if self._future is None:
            ended: torch.futures.Future[None] = torch.futures.Future()
            results, errors = self._transfer.results, list[Exception]()

            # Only an exception in a callback fails a future for C++ too, as DDP needs.
            def outcome(_: object) -> list[torch.Tensor]:
                if errors:
                    raise errors[0]
                return results

            def complete() -> None:
                errors.extend(filter(None, [self._complete()]))
                ended.set_result(None)

            self._future = ended.then(outcome)
            complete() if self.is_completed() else self._waiter.attend(complete)
        return self._future

    def _complete(self) -> Exception | None:
        try:
            self.wait()
        except Exception as error:
            return error
        return None


class Waiter:
    """Runs what must follow the end of host calls. It has a thread only while there are some."""

    IDLE_SECONDS = 1.0

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._is_running = False

    def attend(self, task: Any) -> None:
        with self._lock:
            self._tasks.put(task)
            if not self._is_running:
                threading.Thread(target=self._run, name="unisono-waiter", daemon=True).start()
                self._is_running = True

    def _run(self) -> None:
        while True:
            try:
                self._tasks.get(timeout=self.IDLE_SECONDS)()
            except queue.Empty:
                with self._lock:
                    if self._tasks.empty():
                        self._is_running = False
                        return


class Lane:
    """A communicator, and the stream of its asynchronous calls."""

    def __init__(self, comm: Comm, device: torch.device | None) -> None:
        self.comm, self.device = comm, device
        self.stream: Any = None if device is None else torch.cuda.Stream(device)
        self._unfinished: deque[tuple[Any, list[torch.Tensor]]] = deque()

    def run(self, transfer: Transfer) -> None:
        """Enqueues it on the current stream."""
        self.comm.run_all(transfer.calls, torch.cuda.current_stream(self.device).cuda_stream)
        transfer.finish()

    def start(self, transfer: Transfer) -> StreamWork:
        """Enqueues it on our stream, after the work so far of the current one."""
        self.stream.wait_stream(torch.cuda.current_stream(self.device))
        self.comm.run_all(transfer.calls, self.stream.cuda_stream)
        if transfer.copies:
            with torch.cuda.stream(self.stream):
                transfer.finish()
        ended = self.stream.record_event()
        # The allocator knows nothing of our stream, so tensors are held until their own has waited.
        if not torch.cuda.is_current_stream_capturing():
            while self._unfinished and (
                not self._unfinished[0][1] or self._unfinished[0][0].query()
            ):
                self._unfinished.popleft()[1].clear()
            self._unfinished.append((ended, transfer.held))
        return StreamWork(self, ended, transfer)

    def synchronize(self) -> None:
        if self.stream is not None:
            torch.cuda.current_stream(self.device).synchronize()
            self.stream.synchronize()
            self._unfinished.clear()


class StreamWork(dist.Work):
    """`wait` blocks the current stream, and with a timeout the thread too."""

    def __init__(self, lane: Lane, ended: Any, transfer: Transfer) -> None:
        super().__init__()
        self._lane, self._ended, self._transfer = lane, ended, transfer
        self._future: Any = None

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        self.synchronize()
        try:
            if timeout and timeout > NO_TIMEOUT and not self._ends_within(timeout):
                raise Error(f"the call is still waiting for other ranks after {timeout}", "timeout")
            self._lane.comm.check(False)
        except Error as error:
            raise translate(error) from error
        return True

    def synchronize(self) -> None:
        torch.cuda.current_stream(self._lane.device).wait_event(self._ended)
        self._transfer.held.clear()

    block_current_stream = synchronize

    def is_completed(self) -> bool:
        return bool(self._ended.query())

    def result(self) -> list[torch.Tensor]:
        return self._transfer.results

    def get_future(self) -> Any:
        """It is complete at once, and has streams that use its value wait for the call."""
        if self._future is None:
            assert self._lane.device is not None
            self._future = torch.futures.Future(devices=[self._lane.device])
            with torch.cuda.stream(self._lane.stream):
                self._future.set_result(self._transfer.results)
        return self._future

    def _ends_within(self, timeout: timedelta) -> bool:
        deadline = time.monotonic() + timeout.total_seconds()
        while not self._ended.query() and time.monotonic() < deadline:
            time.sleep(0.0002)
        return bool(self._ended.query())
