"""One rank that trains a small transformer on bytes of text, and prints its validation losses.

    loss_job.py dp|tp TEXT SEED STEPS

With `dp` the optimiser is sharded: gradients are reduce-scattered and weights all-gathered. With
`tp` each layer is, and activations and their gradients are all-reduced.
"""

import json
import math
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from unisono import Communicator

WIDTH, HEAD, LAYERS, LENGTH, BATCH = 128, 32, 2, 64, 32
# A higher rate with a short warm-up and learnt positions leaves the final loss to chance.
RATE, WARM_UP, CHECKS = 2e-3, 100, 10
VALIDATION_SEQUENCES = 512

ANGLES = torch.outer(torch.arange(LENGTH), 1000 ** -torch.linspace(0, 1, HEAD // 2))
TURNS = torch.polar(torch.ones_like(ANGLES), ANGLES)

comm = Communicator.from_env()
sent: Counter[bool] = Counter()
"""Bytes of training traffic, by whether they were compressed."""


def count(tensor: torch.Tensor) -> None:
    sent["shot/" in (comm.last_algorithm() or "")] += tensor.nbytes


def summed(part: torch.Tensor) -> torch.Tensor:
    total = part.detach().contiguous().clone()
    comm.all_reduce(total.numpy())
    if comm.role:
        count(total)
    return total


class SumOver(torch.autograd.Function):
    """Sums over the ranks on the way forward, or else on the way back."""

    @staticmethod
    def forward(context: Any, values: torch.Tensor, is_forward: bool) -> torch.Tensor:
        context.is_forward = is_forward
        return summed(values) if is_forward else values.view_as(values)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient if context.is_forward else summed(gradient), None


def initial_weights(seed: int, part: int, parts: int) -> list[torch.Tensor]:
    """The same model however it is sharded: embeddings, then each layer's six matrices."""
    dice = torch.Generator().manual_seed(seed)

    def matrix(rows: int, columns: int) -> torch.Tensor:
        return 0.02 * torch.randn(rows, columns, generator=dice)

    weights = [matrix(256, WIDTH), matrix(256, WIDTH)]
    for _ in range(LAYERS):
        weights += [matrix(rows, WIDTH).chunk(parts)[part] for rows in [WIDTH] * 4]
        weights += [matrix(4 * WIDTH, WIDTH).chunk(parts)[part] for _ in range(2)]
    return weights


def rotated(heads: torch.Tensor) -> torch.Tensor:
    """Rotary position embedding."""
    pairs = torch.view_as_complex(heads.unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * TURNS).flatten(-2)


def loss_of(
    flat: torch.Tensor, shapes: list[torch.Size], tokens: torch.Tensor, is_split: bool
) -> Any:
    def across(values: torch.Tensor, is_forward: bool) -> Any:
        return SumOver.apply(values, is_forward) if is_split else values

    def normed(values: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(values, [WIDTH])

    pieces = flat.split([shape.numel() for shape in shapes])
    words, head, *layers = (it.view(shape) for it, shape in zip(pieces, shapes, strict=True))
    hidden = functional.embedding(tokens[:, :-1], words)
    for first in range(0, len(layers), 6):
        *projections, out, up, down = layers[first : first + 6]
        entering = across(normed(hidden), False)
        query, key, value = (
            (entering @ it.T).unflatten(-1, (-1, HEAD)).transpose(1, 2) for it in projections
        )
        query, key = rotated(query), rotated(key)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        hidden = hidden + across(attended.transpose(1, 2).flatten(2) @ out, True)
        hidden = hidden + across(functional.gelu(across(normed(hidden), False) @ up.T) @ down, True)
    return functional.cross_entropy(
        (normed(hidden) @ head.T).flatten(0, 1), tokens[:, 1:].flatten()
    )


def main() -> None:
    kind, path, seed, steps = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
    torch.set_num_threads(1)
    is_split, role = kind == "tp", comm.role
    text = torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.uint8).long()
    training, held_out = text.tensor_split([len(text) * 9 // 10])
    stretches = training.unfold(0, LENGTH + 1, 1)
    validation = held_out.unfold(0, LENGTH + 1, LENGTH)[:VALIDATION_SEQUENCES]

    weights = initial_weights(seed, *((comm.rank, comm.ranks) if is_split else (0, 1)))
    shapes = [it.shape for it in weights]
    flat = torch.cat([it.flatten() for it in weights]).requires_grad_()
    # A sharded optimiser keeps the exact weights of its shard, and the model gets what is sent.
    own = flat if is_split else flat.detach().chunk(comm.ranks)[comm.rank].clone()
    optimiser = torch.optim.AdamW([own], betas=(0.9, 0.95))
    dice, losses = torch.Generator().manual_seed(seed), []
    for step in range(1, steps + 1):
        batch = stretches[torch.randint(len(stretches), (BATCH,), generator=dice)]
        tokens = batch if is_split else batch.chunk(comm.ranks)[comm.rank]
        [gradient] = torch.autograd.grad(loss_of(flat, shapes, tokens, is_split), flat)
        if is_split:
            own.grad = gradient
        else:
            own.grad = torch.empty_like(own)
            comm.reduce_scatter(gradient.numpy(), own.grad.numpy(), "avg")
            count(gradient)
        decay = 0.5 + 0.5 * math.cos(math.pi * step / steps)
        optimiser.param_groups[0]["lr"] = RATE * min(step / WARM_UP, decay)
        optimiser.step()
        if not is_split:
            comm.all_gather(own.numpy(), flat.detach().numpy())
            count(flat)
        if step % (steps // CHECKS) == 0:
            # Measuring is no part of the traffic, and is never compressed.
            comm.role = None
            with torch.no_grad():
                part = validation if is_split else validation.chunk(comm.ranks)[comm.rank]
                loss = summed(loss_of(flat, shapes, part, is_split).view(1)) / comm.ranks
            comm.role = role
            losses.append((step, loss.item()))
    if comm.rank == 0:
        share = sent[True] / max(1, sent.total())
        print(json.dumps({"losses": losses, "compressed": share}), flush=True)


if __name__ == "__main__":
    main()
