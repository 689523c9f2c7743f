"""Calls that are under way on the host's background threads."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from unisono._error import Error
from unisono._native import Ticket
from unisono.torch._errors import translate
from unisono.torch._transfer import Transfer
from unisono.torch._waiter import Waiter

NO_TIMEOUT = timedelta(0)
LONGER_THAN_ANY_CALL = timedelta(days=365)


class HostWork(dist.Work):
    """`wait` blocks the thread."""

    def __init__(
        self, tickets: list[Ticket], transfer: Transfer, waiter: Waiter, unawaited: set[Ticket]
    ) -> None:
        super().__init__()
        self._unawaited = unawaited
        self._tickets, self._transfer, self._waiter = tickets, transfer, waiter
        self._future: Any = None
        self._lock = threading.Lock()
        # The results must reach their tensors even if nobody ever waits.
        if transfer.copies:
            waiter.attend(lambda: quietly(self._await_tickets), lambda: quietly(self.wait))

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
        self._unawaited.clear()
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
            self._future = _future_of(self, self._await_tickets, self._waiter)
        return self._future

    def _await_tickets(self) -> None:
        for ticket in self._tickets:
            ticket.wait(None)


class Joint(dist.Work):
    """The work of calls that have gone several ways."""

    def __init__(self, *works: Any) -> None:
        super().__init__()
        self._works = works

    def wait(self, *timeout: Any) -> bool:
        return all(work.wait(*timeout) for work in self._works)

    def is_completed(self) -> bool:
        return all(work.is_completed() for work in self._works)

    def result(self) -> list[torch.Tensor]:
        return [tensor for work in self._works for tensor in work.result()]

    def get_future(self) -> Any:
        return _future_of(self, lambda: self.wait(LONGER_THAN_ANY_CALL), Waiter())


def _future_of(work: Any, wait: Callable[[], Any], waiter: Waiter) -> Any:
    ended: torch.futures.Future[None] = torch.futures.Future()
    results, errors = work.result(), list[Exception]()

    # Only an exception in a callback fails a future for C++ too, as DDP needs.
    def outcome(_: object) -> Any:
        if errors:
            raise errors[0]
        return results

    def complete() -> None:
        try:
            work.wait()
        except Exception as error:
            errors.append(error)
        ended.set_result(None)

    future = ended.then(outcome)
    complete() if work.is_completed() else waiter.attend(lambda: quietly(wait), complete)
    return future


def quietly(wait: Callable[[], Any]) -> None:
    """The error is left for whoever waits for the work itself."""
    with contextlib.suppress(Exception):
        wait()
