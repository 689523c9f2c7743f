"""Issues a group's transfers where they belong, one by one or collected."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from unisono._error import Error
from unisono._native import Ticket
from unisono._numbers import BYTES
from unisono.torch._batches import Batches, Message
from unisono.torch._devices import module_of
from unisono.torch._elements import TYPES
from unisono.torch._errors import translate
from unisono.torch._links import Links
from unisono.torch._transfer import Transfer
from unisono.torch._waiter import Waiter
from unisono.torch._work import HostWork, Joint, quietly


class Dispatcher:
    def __init__(self, links: Links) -> None:
        self.links = links
        self.batches = Batches()
        self.collectives = 0
        # Collectives end in order, so one thread can wait for all.
        self._waiter = Waiter()
        self._copying: weakref.WeakSet[HostWork] = weakref.WeakSet()
        self._latest: set[Ticket] = set()

    def collective(
        self, opts: Any, like: torch.Tensor, plan: Callable[..., None], *arguments: Any
    ) -> Any:
        """Has `plan` add its calls to a transfer on the device of `like`, and issues that."""
        self.collectives += 1
        batch = self.batches.current()
        try:
            if batch is not None:
                batch.transfer = batch.transfer or Transfer(like.device)
                plan(batch.transfer, *arguments)
                return None
            transfer = Transfer(like.device)
            plan(transfer, *arguments)
            return self.issue(transfer, getattr(opts, "asyncOp", True))
        except Error as error:
            if batch is not None:
                batch.refusal = error
            raise translate(error) from error

    def message(self, message: Message) -> Any:
        if batch := self.batches.current():
            batch.messages.append(message)
            return None
        return self.issue_batch(None, [message], is_single=True)

    def end_batch(self) -> Any:
        batch = self.batches.close()
        if batch.refusal:
            raise translate(batch.refusal) from batch.refusal
        return self.issue_batch(batch.transfer, batch.messages, is_single=False)

    def issue(self, transfer: Transfer, is_async: bool) -> Any:
        """A synchronous call has no work to wait for, as with NCCL."""
        if transfer.device.type != "cpu":
            lane = self.links.lane(transfer.device)
            return lane.start(transfer) if is_async else lane.run(transfer)
        comm = self.links.on_host()
        if is_async:
            ticket = comm.start(transfer.calls, None, transfer.held)
            self._latest = {ticket}
            work = HostWork([ticket], transfer, self._waiter, self._latest)
            if transfer.copies:
                self._copying.add(work)
            return work
        comm.run_all(transfer.calls, None)
        return transfer.finish()

    def after_earlier_work(self, work: Any) -> Any:
        """`work`, which is done only when earlier collectives have also delivered their results."""
        earlier = list(self._copying)
        if work is not None:
            return Joint(work, *earlier) if earlier else work
        for it in earlier:
            it.wait()
        return None

    def drain(self) -> None:
        for ticket in list(self._latest):
            quietly(functools.partial(ticket.wait, None))
        for work in list(self._copying):
            quietly(work.wait)

    def issue_batch(
        self, transfer: Transfer | None, messages: list[Message], is_single: bool
    ) -> Any:
        try:
            on_stream = [message for message in messages if self._goes_on_stream(message)]
            by_mail = [message for message in messages if not self._goes_on_stream(message)]
            works = [self._mail(by_mail)] if by_mail or not (transfer or on_stream) else []
            if on_stream:
                transfer = transfer or Transfer(on_stream[0].tensor.device)
                if is_single:
                    return self._on_pairs_stream(transfer, on_stream[0])
                for message in on_stream:
                    _add(transfer, message, self._peer_of(message))
            if transfer is not None:
                works.append(self.issue(transfer, is_async=True))
        except Error as error:
            raise translate(error) from error
        return works[0] if len(works) == 1 else Joint(*works)

    def _goes_on_stream(self, message: Message) -> bool:
        """Both ends must decide alike. What a stream cannot match goes through host memory."""
        return not message.tensor.is_cpu and message.tag == 0 and not self.links.is_mixed

    def _peer_of(self, message: Message) -> int:
        if message.peer is None:
            raise Error(
                "to receive a GPU tensor from any source, give both ends a tag other than 0",
                "unsupported",
            )
        if not 0 <= message.peer < self.links.ranks:
            raise Error(f"there is no rank {message.peer} among {self.links.ranks} ranks")
        return message.peer

    def _on_pairs_stream(self, transfer: Transfer, message: Message) -> Any:
        peer = self._peer_of(message)
        if peer == self.links.rank:
            raise Error("a GPU tensor goes from a rank to itself only in batch_isend_irecv")
        _add(transfer, message, int(peer > self.links.rank))
        return self.links.lane(transfer.device, peer).start(transfer)

    def _mail(self, messages: list[Message]) -> HostWork:
        transfer, letters = Transfer(torch.device("cpu")), []
        for tensor, is_outgoing, peer, tag in messages:
            if peer is not None and peer < 0:
                raise Error(f"there is no rank {peer}")
            if is_outgoing:
                block = transfer.source([tensor if tensor.is_cpu else tensor.detach().cpu()])
                transfer.results.append(tensor)
            elif tensor.is_cpu:
                block = transfer.target([tensor])
            else:
                block = transfer.deliver(
                    torch.empty(tensor.numel(), dtype=tensor.dtype, device="cpu"), [tensor]
                )
                # The copy may be made by another thread, and so on another stream.
                module_of(tensor.device).current_stream(tensor.device).synchronize()
            element = TYPES.get(block.dtype, BYTES)
            letters.append((is_outgoing, peer, tag, element, block.data_ptr(), block.nbytes, block))
        return HostWork(self.links.mail.start(letters), transfer, Waiter(), set())


def _add(transfer: Transfer, message: Message, peer: int) -> None:
    if message.is_outgoing:
        transfer.move("send", transfer.source([message.tensor]), None, peer)
        transfer.results.append(message.tensor)
    else:
        transfer.move("recv", None, transfer.target([message.tensor]), peer)
