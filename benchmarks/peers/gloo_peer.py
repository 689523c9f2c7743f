"""Times Gloo's f32 all-reduce through PyTorch, as peer.h does. Started by network.py."""

import json
import sys
import time
from statistics import median

import torch
import torch.distributed as dist

BATCHES = 5
PERIOD = 4093


def measure(step: str) -> dict[str, object]:
    size, warmup, iterations = map(int, step.split(":"))
    rank, ranks = dist.get_rank(), dist.get_world_size()
    pattern = (torch.arange(size // 4, dtype=torch.int32) % PERIOD + 1).float()
    buffer = pattern * (rank + 1)
    dist.all_reduce(buffer)
    wrong = (buffer != pattern * (ranks * (ranks + 1) // 2)).sum()

    # Gloo works only in place, where repeated sums of anything but zeros would overflow.
    buffer.zero_()
    for _ in range(warmup):
        dist.all_reduce(buffer)
    batches_us = torch.zeros(BATCHES, dtype=torch.float64)
    for batch in range(BATCHES):
        dist.barrier()
        start = time.perf_counter()
        for _ in range(iterations):
            dist.all_reduce(buffer)
        batches_us[batch] = (time.perf_counter() - start) * 1e6 / iterations
    dist.all_reduce(batches_us, dist.ReduceOp.MAX)
    dist.all_reduce(wrong)
    return {
        "library": f"Gloo in PyTorch {torch.__version__}",
        "bytes": size,
        "time_us": median(batches_us.tolist()),
        "wrong": int(wrong),
    }


def main() -> None:
    dist.init_process_group("gloo")
    for step in sys.argv[1:]:
        result = measure(step)
        if dist.get_rank() == 0:
            print(json.dumps(result), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
