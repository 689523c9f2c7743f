"""Trains a Hugging Face causal language model with data, tensor and pipeline parallelism.

    torchrun --nproc-per-node 8 causal_lm.py --tensor 2 --pipeline 2 --text corpus.txt --save out

The ranks that are left over for each stage and tensor shard are data parallel, with FSDP2. It runs
on GPUs if there are any, and takes models built like Qwen, Llama and Mistral.
"""

import argparse
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import unisono.torch

COLUMNS = [
    "self_attn.q_proj",
    "self_attn.k_proj",
    "self_attn.v_proj",
    "mlp.gate_proj",
    "mlp.up_proj",
]
ROWS = ["self_attn.o_proj", "mlp.down_proj"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--model", default="Qwen/Qwen3-0.6B", help="a name on the hub, or a folder")
    add("--from-scratch", action="store_true", help="take only its configuration")
    add("--text", type=Path, help="what to train on (default: counting)")
    add("--tensor", type=int, default=1, help="ranks that share each layer")
    add("--pipeline", type=int, default=1, help="stages")
    add("--batch", type=int, default=8, help="sequences in a step, over all ranks")
    add("--microbatches", type=int, default=2, help="parts of a step, at least one for each stage")
    add("--length", type=int, default=256, help="tokens in a sequence")
    add("--steps", type=int, default=20)
    add("--rate", type=float, default=2e-5, help="the learning rate")
    add("--save", type=Path, help="a folder for a distributed checkpoint")
    add("--backend", default="unisono", help="or gloo or nccl, to compare")
    return parser.parse_args()


class Elsewhere(nn.Module):
    """Takes the place of a layer of another stage, so that the others keep their names."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.attention_type = getattr(layer, "attention_type", None)

    def forward(self, hidden: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return hidden


class Stage(nn.Module):
    """A run of layers. The first takes tokens, and the last gives logits."""

    def __init__(self, whole: Any, index: int, count: int) -> None:
        super().__init__()
        self.model, self.is_first, self.is_last = whole.model, index == 0, index == count - 1
        self.lm_head = whole.lm_head if self.is_last else nn.Identity()
        layers = self.model.layers
        own = range(index * len(layers) // count, (index + 1) * len(layers) // count)
        self.own_layers = [layers[number] for number in own]
        for number in set(range(len(layers))) - set(own):
            layers[number] = Elsewhere(layers[number])
        if not self.is_first:
            self.model.embed_tokens = None
        if not self.is_last:
            self.model.norm = nn.Identity()

    def forward(self, inputs: torch.Tensor) -> Any:
        name = "input_ids" if self.is_first else "inputs_embeds"
        return self.lm_head(self.model(**{name: inputs}, use_cache=False).last_hidden_state)


def parallelise(stage: Stage, mesh: DeviceMesh) -> None:
    for layer in stage.own_layers:
        if mesh["tensor"].size() > 1:
            plan: dict[str, Any] = {name: ColwiseParallel() for name in COLUMNS}
            parallelize_module(
                layer, mesh["tensor"], plan | {name: RowwiseParallel() for name in ROWS}
            )
        if mesh["data"].size() > 1:
            fully_shard(layer, mesh=mesh["data"])
    if mesh["data"].size() > 1:
        fully_shard(stage, mesh=mesh["data"])


def add_up(parameter: Any, group: Any) -> None:
    """Sums a gradient of which each rank of `group` has worked out a part."""
    gradient = parameter.grad
    dist.all_reduce(gradient.to_local() if isinstance(gradient, DTensor) else gradient, group=group)


def complete_gradients(stage: Stage, mesh: DeviceMesh, ends: Any) -> None:
    # Qwen 3 normalises each head with the same weights, and a rank has only some heads.
    for name, parameter in stage.named_parameters():
        if mesh["tensor"].size() > 1 and name.endswith(("q_norm.weight", "k_norm.weight")):
            add_up(parameter, mesh["tensor"].get_group())
    # Tied embeddings are on both the first stage and the last.
    if ends is not None:
        add_up((stage.model.embed_tokens if stage.is_first else stage.lm_head).weight, ends)


def group_of_ends(mesh: DeviceMesh) -> Any:
    pairs = mesh.mesh[[0, -1]].flatten(1).T.tolist()
    group: Any = dist.new_subgroups_by_enumeration(pairs)[0]
    if group is not None and dist.get_backend(group) == "unisono":
        unisono.torch.set_role("dp", group)
    return group


def batches(arguments: argparse.Namespace, vocabulary: int) -> Iterator[torch.Tensor]:
    """The same on all ranks: stretches of the text, each one token longer than a sequence."""
    tokens = torch.arange(100_000) % min(vocabulary, 1000)
    if arguments.text:
        tokenizer: Any = AutoTokenizer.from_pretrained(arguments.model)
        tokens = torch.tensor(tokenizer(arguments.text.read_text())["input_ids"])
    if len(tokens) <= arguments.length:
        raise SystemExit(f"the text has {len(tokens)} tokens, which is too few for --length")
    stretches, dice = tokens.unfold(0, arguments.length + 1, 1), torch.Generator().manual_seed(1)
    for _ in range(arguments.steps):
        yield stretches[torch.randint(len(stretches), (arguments.batch,), generator=dice)]


def next_token_loss(logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, 1).float(), wanted.flatten())


def check_layout(arguments: argparse.Namespace, config: Any, ranks: int) -> int:
    """Returns how many ranks are data parallel."""
    if not hasattr(config, "num_key_value_heads"):
        raise SystemExit(f"a {config.model_type} model is not built like Qwen, Llama and Mistral")
    data, rest = divmod(ranks, arguments.tensor * arguments.pipeline)
    for is_wrong, problem in [
        (rest, f"{ranks} ranks are no multiple of --tensor times --pipeline"),
        (
            config.num_key_value_heads % arguments.tensor,
            "--tensor must divide the model's key-value heads",
        ),
        (
            config.num_hidden_layers < arguments.pipeline,
            "--pipeline is more than the model's layers",
        ),
        (arguments.microbatches < arguments.pipeline, "--microbatches must be at least --pipeline"),
        (
            data and arguments.batch % (data * arguments.microbatches),
            f"--batch must be a multiple of {data} times --microbatches",
        ),
    ]:
        if is_wrong:
            raise SystemExit(problem)
    return int(data)


def main() -> None:
    arguments, device = parse_arguments(), torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    dist.init_process_group(arguments.backend)
    config = AutoConfig.from_pretrained(arguments.model)
    replicas = check_layout(arguments, config, dist.get_world_size())
    shape = (arguments.pipeline, replicas, arguments.tensor)
    mesh = init_device_mesh(device.type, shape, mesh_dim_names=("pipeline", "data", "tensor"))
    if arguments.backend == "unisono":
        # They matter only where UNISONO_CONFIG names a policy for training.
        unisono.torch.set_role("dp", mesh["data"].get_group())
        unisono.torch.set_role("tp", mesh["tensor"].get_group())
        unisono.torch.set_role("pp", mesh["pipeline"].get_group())

    torch.manual_seed(0)
    models: Any = AutoModelForCausalLM
    if arguments.from_scratch:
        whole = models.from_config(config, dtype=torch.float32)
    else:
        whole = models.from_pretrained(arguments.model, dtype=torch.float32)
    index = mesh["pipeline"].get_local_rank()
    stage = Stage(whole.train(), index, arguments.pipeline).to(device)
    del whole
    parallelise(stage, mesh)
    ends = group_of_ends(mesh) if config.tie_word_embeddings and arguments.pipeline > 1 else None

    runner = PipelineStage(
        stage, index, arguments.pipeline, device, group=mesh["pipeline"].get_group()
    )
    schedule = Schedule1F1B(runner, arguments.microbatches, next_token_loss)
    optimiser = torch.optim.AdamW(stage.parameters(), lr=arguments.rate, foreach=False)
    for step, batch in enumerate(batches(arguments, config.vocab_size)):
        started, losses = time.perf_counter(), list[torch.Tensor]()
        own = batch.chunk(replicas)[mesh["data"].get_local_rank()].to(device)
        inputs = [own[:, :-1].contiguous()] if stage.is_first else []
        optimiser.zero_grad()
        schedule.step(
            *inputs,
            target=own[:, 1:] if stage.is_last else None,
            losses=losses,
            return_outputs=False,
        )
        complete_gradients(stage, mesh, ends)
        optimiser.step()

        loss = sum((it.detach() for it in losses), torch.zeros((), device=device))
        dist.all_reduce(loss)
        mean = loss.item() / (arguments.microbatches * replicas * arguments.tensor)
        if dist.get_rank() == 0:
            print(
                f"step {step} loss {mean:.6f} seconds {time.perf_counter() - started:.4f}",
                flush=True,
            )
    if arguments.save:
        checkpoint.save(stage.state_dict(), checkpoint_id=arguments.save)  # type: ignore[attr-defined, unused-ignore]
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
