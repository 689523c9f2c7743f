"""Times one `torch.distributed` backend, and prints JSON. Started by backends.py."""

import json
import os
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.tensor import parallel

BATCHES = 5
# Calls in a batch take about this long, but there are at least 2.
BATCH_SECONDS = 0.1
PROMPT_TOKENS, TRAINING_TOKENS = 128, (2, 64)
# The widths of Qwen3-0.6B. Its depth and vocabulary are cut so that two cores can train it.
QWEN = {"hidden_size": 1024, "intermediate_size": 3072, "head_dim": 128, "vocab_size": 4096}
QWEN |= {"num_attention_heads": 16, "num_key_value_heads": 8, "num_hidden_layers": 4}
COLUMNS = [
    "self_attn.q_proj",
    "self_attn.k_proj",
    "self_attn.v_proj",
    "mlp.gate_proj",
    "mlp.up_proj",
]
ROWS = ["self_attn.o_proj", "mlp.down_proj"]


def microseconds(step: Callable[[], Any], device: torch.device) -> float:
    """The median over batches of the slowest rank's mean."""

    def batch(calls: int) -> float:
        dist.all_reduce(clock := torch.zeros(1, dtype=torch.float64, device=device))
        clock.item()
        started = time.perf_counter()
        for _ in range(calls):
            step()
        if device.type == "cuda":
            torch.cuda.synchronize()
        dist.all_reduce(clock.fill_((time.perf_counter() - started) / calls), dist.ReduceOp.MAX)
        return float(clock.item())

    batch(2)
    calls = max(2, min(5000, int(BATCH_SECONDS / batch(2))))
    return 1e6 * median(batch(calls) for _ in range(BATCHES))


def time_all_reduce(size: int, device: torch.device) -> float:
    tensor = torch.zeros(size // 4, device=device)
    result = microseconds(lambda: dist.all_reduce(tensor), device)
    pattern = (torch.arange(len(tensor)) % 251).float().to(device)
    dist.all_reduce(tensor.copy_(pattern * (dist.get_rank() + 1)))
    if not tensor.equal(3 * pattern):
        sys.exit(f"the all-reduce of {size} bytes is wrong")
    return result


def new_model(device: torch.device) -> Any:
    import transformers

    library: Any = transformers
    torch.manual_seed(0)
    return library.Qwen3ForCausalLM(library.Qwen3Config(**QWEN)).to(device)


def time_training(device: torch.device) -> dict[str, float]:
    model = torch.nn.parallel.DistributedDataParallel(new_model(device))
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3)
    tokens = torch.randint(QWEN["vocab_size"], TRAINING_TOKENS).to(device)

    def step() -> None:
        optimiser.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimiser.step()

    return {"DDP training step": microseconds(step, device)}


@torch.no_grad()
def time_inference(device: torch.device) -> dict[str, float]:
    model, mesh = new_model(device).eval(), dist.device_mesh.init_device_mesh(device.type, (2,))
    plan: dict[str, Any] = {name: parallel.ColwiseParallel() for name in COLUMNS}
    plan |= {name: parallel.RowwiseParallel() for name in ROWS}
    for layer in model.model.layers:
        parallel.parallelize_module(layer, mesh, plan)
    prompt = torch.randint(QWEN["vocab_size"], (1, PROMPT_TOKENS)).to(device)
    cache = model(prompt).past_key_values

    def decode() -> None:
        model(prompt[:, :1], past_key_values=cache).logits.argmax().item()
        cache.crop(-1)

    return {
        "tensor-parallel prefill": microseconds(lambda: model(prompt, logits_to_keep=1), device),
        "tensor-parallel decode": microseconds(decode, device),
    }


def main() -> None:
    backend, layout, *sizes = sys.argv[1:]
    has_gpu = layout == "gpu" or (layout == "mixed" and os.environ["RANK"] == "0")
    device = torch.device("cuda:0" if has_gpu else "cpu")
    os.environ["UNISONO_DEVICE"] = "auto" if has_gpu else "cpu"
    torch.set_num_threads(1)
    if backend == "gloo" and layout == "mixed":
        # By the name alone, ranks with different default devices would look for different keys.
        backend = "cpu:gloo,cuda:gloo"
    dist.init_process_group(backend)
    times = {size: time_all_reduce(int(size), device) for size in sizes}
    if layout != "mixed":
        times |= time_training(device) | time_inference(device)
    if dist.get_rank() == 0:
        print(json.dumps(times), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
