"""The methods that PyTorch calls on a backend, under the names of all its versions."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch

from unisono._error import Error
from unisono._numbers import BARRIER, KIND
from unisono.torch import _collectives as plans
from unisono.torch._batches import Message
from unisono.torch._dispatch import Dispatcher
from unisono.torch._elements import OPERATORS, TYPES
from unisono.torch._errors import translate
from unisono.torch._links import Links
from unisono.torch._transfer import Tensors, Transfer

ALL_REDUCE = KIND["all-reduce"]
NAME = "unisono"


class Operations:
    def _connect(self, store: Any, rank: int, ranks: int, timeout: timedelta) -> None:
        try:
            self._links = Links(store, rank, ranks, timeout)
        except Error as error:
            raise translate(error) from error
        self._dispatcher = Dispatcher(self._links)
        self._rank, self._ranks = rank, ranks

    def getBackendName(self) -> str:
        return NAME

    def allreduce(self, tensors: Tensors, opts: Any) -> Any:
        tensor, op = tensors[0], opts.reduceOp
        # The call of which small ones are most common takes no detour.
        if (
            not opts.asyncOp
            and tensor.is_cpu
            and len(tensors) == 1
            and not self._dispatcher.batches
        ):
            element, operator = TYPES.get(tensor.dtype), OPERATORS.get(op.op)
            is_plain = (
                tensor.layout is torch.strided and tensor.is_contiguous() and not tensor.is_neg()
            )
            if is_plain and element is not None and operator is not None:
                start, size = tensor.data_ptr(), tensor.nbytes
                self._dispatcher.collectives += 1
                try:
                    call = ALL_REDUCE, element, start, size, start, size, operator, 0, None
                    return self._links.on_host().run(call, None)
                except Error as error:
                    raise translate(error) from error
        return self._dispatcher.collective(opts, tensor, plans.all_reduce, [only(tensors)], op)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any) -> Any:
        return self._dispatcher.collective(
            opts, _first(tensors), plans.all_reduce, tensors, opts.reduceOp
        )

    def reduce(self, tensors: Tensors, opts: Any) -> Any:
        arguments = tensors, opts.reduceOp, *self._root(opts)
        return self._dispatcher.collective(opts, only(tensors), plans.reduce, *arguments)

    def broadcast(self, tensors: Tensors, opts: Any) -> Any:
        return self._dispatcher.collective(
            opts, only(tensors), plans.broadcast, tensors, *self._root(opts)
        )

    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Any:
        """`torch_npu` passes no options."""
        shard = only(inputs)
        return self._dispatcher.collective(
            opts, shard, plans.all_gather, self._by_rank(only(outputs)), shard
        )

    def all_gather_single(self, output: torch.Tensor, input: torch.Tensor, opts: Any) -> Any:
        return self.all_gather_single_coalesced([output], [input], opts)

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Any:
        return self._dispatcher.collective(
            opts, _first(inputs), plans.all_gather_into, outputs, inputs, self._ranks
        )

    def allgather_coalesced(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any) -> Any:
        return self._dispatcher.collective(
            opts, _first(inputs), plans.all_gather_lists, self._by_rank(outputs), inputs
        )

    def reduce_scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any) -> Any:
        shard, parts = only(outputs), self._by_rank(only(inputs))
        return self._dispatcher.collective(
            opts, shard, plans.reduce_scatter, shard, parts, opts.reduceOp
        )

    def reduce_scatter_single(self, output: torch.Tensor, input: torch.Tensor, opts: Any) -> Any:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Any:
        arguments = outputs, inputs, opts.reduceOp, self._ranks
        return self._dispatcher.collective(
            opts, _first(outputs), plans.reduce_scatter_from, *arguments
        )

    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any) -> Any:
        (root, is_root), shard = self._root(opts), only(inputs)
        parts = self._by_rank(only(outputs)) if is_root else None
        return self._dispatcher.collective(opts, shard, plans.gather, parts, shard, root)

    def gather_single(self, output: torch.Tensor, input: torch.Tensor, opts: Any) -> Any:
        root, is_root = self._root(opts)
        return self._dispatcher.collective(
            opts, input, plans.gather, [output] if is_root else None, input, root
        )

    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any) -> Any:
        (root, is_root), shard = self._root(opts), only(outputs)
        parts = self._by_rank(only(inputs)) if is_root else None
        return self._dispatcher.collective(opts, shard, plans.scatter, shard, parts, root)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Any:
        lists = self._by_rank(outputs), self._by_rank(inputs)
        return self._dispatcher.collective(opts, inputs[0], plans.all_to_all, *lists)

    def all_to_all_single(
        self,
        output: torch.Tensor,
        input: torch.Tensor,
        output_splits: Sequence[int],
        input_splits: Sequence[int],
        opts: Any,
    ) -> Any:
        arguments = output, input, output_splits, input_splits, self._ranks
        return self._dispatcher.collective(opts, input, plans.all_to_all_single, *arguments)

    def send(self, tensors: Tensors, peer: int, tag: int) -> Any:
        return self._dispatcher.message(Message(only(tensors), True, peer, tag))

    def recv(self, tensors: Tensors, peer: int, tag: int) -> Any:
        return self._dispatcher.message(Message(only(tensors), False, peer, tag))

    def recv_anysource(self, tensors: Tensors, tag: int) -> Any:
        return self._dispatcher.message(Message(only(tensors), False, None, tag))

    def batch_isend_irecv(self, kinds: Sequence[str], tensors: Tensors, peers: list[int]) -> Any:
        """`torch_npu` calls this where it does not coalesce."""
        entries = zip(kinds, tensors, peers, strict=True)
        messages = [Message(tensor, kind == "isend", peer, 0) for kind, tensor, peer in entries]
        return self._dispatcher.issue_batch(None, messages, is_single=False)

    def barrier(self, opts: Any) -> Any:
        """As NCCL's does, it also waits for this rank's GPU."""
        transfer = Transfer(torch.device("cpu"))
        transfer.calls.append(BARRIER)
        is_async, is_hasty = getattr(opts, "asyncOp", True), opts.timeout > timedelta(0)
        try:
            self._links.synchronize()
            work = self._dispatcher.issue(transfer, is_async or is_hasty)
        except Error as error:
            raise translate(error) from error
        work = self._dispatcher.after_earlier_work(work)
        if is_hasty and not is_async:
            work.wait(opts.timeout)
        return work

    def start_coalescing(self) -> None:
        self._dispatcher.batches.open()

    def end_coalescing(self) -> Any:
        return self._dispatcher.end_batch()

    def abort(self) -> None:
        self._links.abort()
        self._links.close()

    def shutdown(self) -> None:
        self._dispatcher.drain()
        self._links.close()

    def _root(self, opts: Any) -> tuple[int, bool]:
        if not 0 <= opts.rootRank < self._ranks:
            raise translate(
                Error(f"the root is {opts.rootRank}, but there are {self._ranks} ranks")
            )
        return opts.rootRank, opts.rootRank == self._rank

    def _by_rank(self, items: Sequence[Any]) -> Sequence[Any]:
        if len(items) != self._ranks:
            raise translate(
                Error(f"the list has {len(items)} entries, but there are {self._ranks} ranks")
            )
        return items

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single


def _first(items: Sequence[Any]) -> Any:
    if not items:
        raise translate(Error("the list of tensors is empty"))
    return items[0]


def only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise translate(Error(f"a rank takes part with one tensor or list, not {len(items)}"))
    return items[0]
