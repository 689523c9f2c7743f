"""Trains with DDP and FSDP2 over the `nccl` backend, and times it. Started by preloaded.py."""

import ctypes
import json
import os
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

STEPS, WIDTH, WORDS = 20, 256, 512
BATCHES, CALLS = 5, 50


def new_model() -> Any:
    torch.manual_seed(0)
    nn = torch.nn
    blocks = [
        nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0, batch_first=True)
        for _ in range(3)
    ]
    return nn.Sequential(nn.Embedding(WORDS, WIDTH), *blocks, nn.Linear(WIDTH, WORDS)).cuda()


def sharded(model: Any) -> Any:
    for block in model[1:-1]:
        fully_shard(block)
    return fully_shard(model)


def train(parallelise: Callable[[Any], Any]) -> list[float]:
    """The mean loss of each step, on a task that can be learnt: each word's successor."""
    model = parallelise(new_model())
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-3)
    dice = torch.Generator().manual_seed(1 + dist.get_rank())
    losses = []
    for _ in range(STEPS):
        words = torch.randint(WORDS, (8, 32), generator=dice).cuda()
        wanted = (words.flatten() + 1) % WORDS
        loss = torch.nn.functional.cross_entropy(model(words).flatten(0, 1), wanted)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        mean = loss.detach().clone()
        dist.all_reduce(mean, dist.ReduceOp.AVG)
        losses.append(mean.item())
    return losses


def time_all_reduce(size: int) -> float:
    buffer = torch.zeros(size // 4, device="cuda")
    batches = []
    for _ in range(1 + BATCHES):
        dist.barrier()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            dist.all_reduce(buffer)
        torch.cuda.synchronize()
        batches.append((time.perf_counter() - start) * 1e6 / CALLS)
    return median(batches[1:])


def main() -> None:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    process, version = ctypes.CDLL(None), ctypes.c_int()
    process.ncclGetVersion(ctypes.byref(version))
    result = {
        "is_unisono": hasattr(process, "unisonoGetVersion"),
        "version": version.value,
        "torch": torch.__version__,
        "DDP": train(torch.nn.parallel.DistributedDataParallel),
        "FSDP2": train(sharded),
        "time_us": time_all_reduce(1024),
    }
    if dist.get_rank() == 0:
        print(json.dumps(result), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
