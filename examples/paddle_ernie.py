"""Pre-trains a small ERNIE-style encoder with data parallelism, on CPUs.

    python -m paddle.distributed.launch --nproc_per_node 2 examples/paddle_ernie.py

As in ERNIE, the model must fill in whole phrases, not single tokens. The corpus is made up, so that
nothing is downloaded: replace `make_batch` to train on your own.
"""

import unisono.paddle  # noqa: F401  (must come before paddle)

# isort: split
import argparse

import numpy as np
import paddle
import paddle.distributed as dist
from paddle import nn

MASK, VOCABULARY = 0, 128
PHRASE_LENGTH, PHRASES_IN_TEXT = 2, 8
TEXT_LENGTH = PHRASE_LENGTH * PHRASES_IN_TEXT
IGNORED = -100


class Ernie(nn.Layer):
    def __init__(self, width: int = 64, heads: int = 4, layers: int = 2) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Embedding(TEXT_LENGTH, width)
        self.sentences = nn.Embedding(2, width)
        self.norm = nn.LayerNorm(width)
        layer = nn.TransformerEncoderLayer(width, heads, 4 * width, dropout=0, activation="gelu")
        self.encoder = nn.TransformerEncoder(layer, layers)
        self.transform = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width))

    def forward(self, tokens: paddle.Tensor) -> paddle.Tensor:
        positions = paddle.arange(TEXT_LENGTH)
        sentences = positions // (TEXT_LENGTH // 2)
        hidden = self.words(tokens) + self.positions(positions) + self.sentences(sentences)
        hidden = self.transform(self.encoder(self.norm(hidden)))
        return paddle.matmul(hidden, self.words.weight, transpose_y=True)


def make_batch(step: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Texts that count up from one of a few starts, with two phrases masked in each."""
    random = np.random.default_rng(step)
    texts = random.choice(np.arange(1, VOCABULARY - TEXT_LENGTH, TEXT_LENGTH), (size, 1))
    texts = texts + np.arange(TEXT_LENGTH)
    phrase_order = random.random((size, PHRASES_IN_TEXT)).argsort()
    is_masked = (phrase_order < 2).repeat(PHRASE_LENGTH, axis=1)
    return np.where(is_masked, MASK, texts), np.where(is_masked, texts, IGNORED)


def main() -> None:
    parser = argparse.ArgumentParser(description="Pre-train a small ERNIE-style encoder.")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch-size", type=int, default=24, help="texts in a step, on all ranks")
    parser.add_argument("--save", help="where rank 0 saves the weights")
    options = parser.parse_args()

    rank, ranks = dist.get_rank(), dist.get_world_size()
    if options.batch_size % ranks:
        parser.error(f"--batch-size must be a multiple of the number of ranks, {ranks}")

    paddle.seed(0)
    model = Ernie()
    if ranks > 1:
        dist.init_parallel_env()
        model = paddle.DataParallel(model)
    optimizer = paddle.optimizer.AdamW(2e-3, epsilon=1e-6, parameters=model.parameters())

    for step in range(options.steps):
        batch = make_batch(step, options.batch_size)
        tokens, labels = (paddle.to_tensor(part[rank::ranks]) for part in batch)
        loss = nn.functional.cross_entropy(model(tokens), labels, ignore_index=IGNORED)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()

        loss = loss.detach()
        if ranks > 1:
            dist.all_reduce(loss, dist.ReduceOp.AVG)
        if rank == 0:
            print(f"step {step} loss {loss.item():.6f}", flush=True)

    if options.save and rank == 0:
        paddle.save(model.state_dict(), options.save)


if __name__ == "__main__":
    main()
