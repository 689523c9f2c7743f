"""Each of PyTorch's collectives as calls of ours. Lists of tensors are packed into one call."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from unisono._error import Error
from unisono.torch._elements import reduction
from unisono.torch._transfer import Tensors, Transfer, flat


def all_reduce(transfer: Transfer, tensors: Tensors, op: Any) -> None:
    for alike in _by_type(tensors):
        how = reduction(tensors[alike[0]], op)
        block = transfer.in_place([tensors[index] for index in alike], how.dtype)
        transfer.reduce("all-reduce", block, block, how)
    _order_results(transfer, tensors)


def reduce(transfer: Transfer, tensors: Tensors, op: Any, root: int, is_root: bool) -> None:
    how = reduction(tensors[0], op)
    block = (
        transfer.in_place(tensors, how.dtype) if is_root else transfer.source(tensors, how.dtype)
    )
    transfer.reduce("reduce", block, block if is_root else None, how, root)
    if not is_root:
        transfer.results += tensors


def broadcast(transfer: Transfer, tensors: Tensors, root: int, is_root: bool) -> None:
    block = transfer.source(tensors) if is_root else transfer.target(tensors)
    transfer.move("broadcast", block, block, root)
    if is_root:
        transfer.results += tensors


def all_gather(transfer: Transfer, parts: Tensors, shard: torch.Tensor) -> None:
    counts = _uneven_counts(parts)
    source, target = transfer.source([shard]), transfer.target(parts)
    transfer.move("all-gather", source, target, counts=(None, counts) if counts else None)


def all_gather_into(transfer: Transfer, wholes: Tensors, shards: Tensors, ranks: int) -> None:
    _check_pairs("all_gather", wholes, shards, ranks)
    if len(shards) == 1:
        return transfer.move("all-gather", transfer.source(shards), transfer.target(wholes))
    for alike in _by_type(shards):
        source = transfer.source([shards[index] for index in alike])
        target = transfer.hold(source.new_empty(ranks, source.numel()))
        transfer.move("all-gather", source, target)
        columns = target.split([shards[index].numel() for index in alike], dim=1)
        for index, column in zip(alike, columns, strict=True):
            whole = transfer.hold(wholes[index])
            transfer.copies.append(
                (whole.detach().view(column.shape) if whole.is_contiguous() else whole, column)
            )
    transfer.results += wholes
    return None


def all_gather_lists(transfer: Transfer, by_rank: Sequence[Tensors], shards: Tensors) -> None:
    for parts in by_rank:
        if [part.numel() for part in parts] != [shard.numel() for shard in shards]:
            raise Error("all_gather_coalesced: each rank's outputs must have the inputs' sizes")
    target = transfer.target([part for parts in by_rank for part in parts])
    transfer.move("all-gather", transfer.source(shards), target)


def reduce_scatter(transfer: Transfer, shard: torch.Tensor, parts: Tensors, op: Any) -> None:
    _check_alike("reduce_scatter", parts[0], shard)
    how = reduction(shard, op)
    source, target = transfer.source(parts, how.dtype), transfer.target([shard], how.dtype)
    transfer.reduce("reduce-scatter", source, target, how, counts=_uneven_counts(parts))


def reduce_scatter_from(
    transfer: Transfer, shards: Tensors, wholes: Tensors, op: Any, ranks: int
) -> None:
    _check_pairs("reduce_scatter", wholes, shards, ranks)
    for alike in _by_type(shards):
        how, whole = reduction(shards[alike[0]], op), wholes[alike[0]]
        if len(alike) > 1:
            rows = [flat(wholes[index]).view(ranks, shards[index].numel()) for index in alike]
            whole = torch.cat(rows, dim=1)
        source = transfer.source([whole], how.dtype)
        target = transfer.target([shards[index] for index in alike], how.dtype)
        transfer.reduce("reduce-scatter", source, target, how)
    _order_results(transfer, shards)


def gather(transfer: Transfer, parts: Tensors | None, shard: torch.Tensor, root: int) -> None:
    _check_even("gather", parts)
    target = None if parts is None else transfer.target(parts)
    transfer.move("gather", transfer.source([shard]), target, root)


def scatter(transfer: Transfer, shard: torch.Tensor, parts: Tensors | None, root: int) -> None:
    _check_even("scatter", parts)
    source = None if parts is None else transfer.source(parts)
    transfer.move("scatter", source, transfer.target([shard]), root)


def all_to_all(transfer: Transfer, outputs: Tensors, inputs: Tensors) -> None:
    counts = [tensor.numel() for tensor in inputs], [tensor.numel() for tensor in outputs]
    transfer.move("all-to-all", transfer.source(inputs), transfer.target(outputs), counts=counts)


def all_to_all_single(
    transfer: Transfer,
    output: torch.Tensor,
    input: torch.Tensor,
    output_splits: Sequence[int],
    input_splits: Sequence[int],
    ranks: int,
) -> None:
    counts = (
        _counts_of_rows(input, input_splits, ranks),
        _counts_of_rows(output, output_splits, ranks),
    )
    source, target = transfer.source([input]), transfer.target([output])
    transfer.move(
        "all-to-all", source, target, counts=counts if input_splits or output_splits else None
    )


def _counts_of_rows(tensor: torch.Tensor, splits: Sequence[int], ranks: int) -> list[int]:
    rows = tensor.shape[0] if tensor.dim() else 1
    splits = splits or [rows // ranks] * ranks
    if len(splits) != ranks or sum(splits) != rows or min(splits) < 0:
        raise Error(
            f"all_to_all_single: {rows} rows cannot be split as {list(splits)} among {ranks} ranks"
        )
    return [split * math.prod(tensor.shape[1:]) for split in splits]


def _by_type(tensors: Tensors) -> list[list[int]]:
    indices: dict[torch.dtype, list[int]] = {}
    for index, tensor in enumerate(tensors):
        indices.setdefault(tensor.dtype, []).append(index)
    return list(indices.values())


def _order_results(transfer: Transfer, tensors: Tensors) -> None:
    transfer.results[len(transfer.results) - len(tensors) :] = tensors


def _uneven_counts(parts: Tensors) -> list[int] | None:
    counts = [part.numel() for part in parts]
    return counts if len(set(counts)) > 1 else None


def _check_even(name: str, parts: Tensors | None) -> None:
    if counts := _uneven_counts(parts or []):
        raise Error(f"{name}: the tensors must have one size, but have {counts} elements")


def _check_alike(name: str, first: torch.Tensor, second: torch.Tensor) -> None:
    if (first.dtype, first.device) != (second.dtype, second.device):
        raise Error(
            f"{name}: {first.dtype} on {first.device} does not go with "
            f"{second.dtype} on {second.device}"
        )


def _check_pairs(name: str, wholes: Tensors, shards: Tensors, ranks: int) -> None:
    if len(wholes) != len(shards):
        raise Error(f"{name}: there must be as many outputs as inputs")
    for whole, shard in zip(wholes, shards, strict=True):
        _check_alike(name, whole, shard)
        if whole.numel() != ranks * shard.numel():
            raise Error(
                f"{name}: {ranks} shards of {shard.numel()} elements do not make {whole.numel()}"
            )
