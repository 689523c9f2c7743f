"""Calls that are under way on a device's streams."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from unisono._error import Error
from unisono._native import Comm
from unisono.torch._devices import handle_name, module_of
from unisono.torch._errors import in_pair, translate
from unisono.torch._transfer import Transfer
from unisono.torch._work import NO_TIMEOUT


class Lane:
    """A communicator, and the stream of its asynchronous calls."""

    def __init__(self, comm: Comm, device: torch.device | None, pair: Sequence[int] = ()) -> None:
        """`pair` has the group's numbers for the ranks of a communicator of two."""
        self.comm, self.device, self._pair = comm, device, pair
        self.stream: Any = None
        if device is not None:
            self.module, self._handle = module_of(device), handle_name(device)
            self.stream = self.module.Stream(device)
        self._unfinished: deque[tuple[Any, list[torch.Tensor]]] = deque()

    def run(self, transfer: Transfer) -> None:
        """Enqueues it on the current stream."""
        stream = self.module.current_stream(self.device)
        self.comm.run_all(transfer.calls, getattr(stream, self._handle))
        transfer.finish()

    def start(self, transfer: Transfer) -> StreamWork:
        """Enqueues it on our stream, after the work so far of the current one."""
        origin = self.module.current_stream(self.device)
        self.stream.wait_stream(origin)
        try:
            self.comm.run_all(transfer.calls, getattr(self.stream, self._handle))
        except Error as error:
            raise in_pair(error, self._pair) from None
        if transfer.copies:
            with self.module.stream(self.stream):
                transfer.finish()
        ended = self.stream.record_event()
        # The allocator knows nothing of our stream, so tensors are held until their own has waited.
        if self.module.is_current_stream_capturing():
            # No event can be queried now, and this one never. The next uncaptured call lets go.
            self._unfinished.append((None, transfer.held))
        else:
            self._release_finished()
            self._unfinished.append((ended, transfer.held))
        return StreamWork(self, origin, ended, transfer)

    def _release_finished(self) -> None:
        while self._unfinished:
            ended, held = self._unfinished[0]
            if held and ended is not None and not ended.query():
                return
            self._unfinished.popleft()[1].clear()

    def check(self) -> None:
        try:
            self.comm.check(False)
        except Error as error:
            raise in_pair(error, self._pair) from None

    def synchronize(self) -> None:
        if self.stream is not None:
            self.module.current_stream(self.device).synchronize()
            self.stream.synchronize()
            self._unfinished.clear()


class StreamWork(dist.Work):
    """`wait` blocks the current stream, and with a timeout the thread too."""

    def __init__(self, lane: Lane, origin: Any, ended: Any, transfer: Transfer) -> None:
        super().__init__()
        self._lane, self._origin, self._ended, self._transfer = lane, origin, ended, transfer
        self._future: Any = None

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        self.synchronize()
        try:
            if timeout and timeout > NO_TIMEOUT and not self._ends_within(timeout):
                raise Error(f"the call is still waiting for other ranks after {timeout}", "timeout")
            self._lane.check()
        except Error as error:
            raise translate(error) from error
        return True

    def synchronize(self) -> None:
        stream = self._lane.module.current_stream(self._lane.device)
        stream.wait_event(self._ended)
        # The allocator would hand their memory to the stream that issued the call.
        if stream == self._origin:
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
            with self._lane.module.stream(self._lane.stream):
                self._future.set_result(self._transfer.results)
        return self._future

    def _ends_within(self, timeout: timedelta) -> bool:
        deadline = time.monotonic() + timeout.total_seconds()
        while not self._ended.query() and time.monotonic() < deadline:
            time.sleep(0.0002)
        return bool(self._ended.query())
