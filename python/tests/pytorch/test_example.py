"""The language model example, under torchrun, on a tiny Qwen."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import job, torch
from ranks import need, skip

transformers = need("transformers")
EXAMPLE = Path(__file__).parents[3] / "examples/causal_lm.py"
STEPS, BATCH, LENGTH, RATE = 4, 8, 16, 1e-2


def tiny_qwen():
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3, "head_dim": 8}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    return transformers.Qwen3Config(vocab_size=64, tie_word_embeddings=True, **sizes, **heads)


def train_plainly(*_):
    """One process and the model's own loss, with none of the example's parts."""
    torch.manual_seed(0)
    model, losses = transformers.AutoModelForCausalLM.from_config(tiny_qwen()), []
    optimiser = torch.optim.AdamW(model.parameters(), lr=RATE)
    stretches = (torch.arange(100_000) % 64).unfold(0, LENGTH + 1, 1)
    dice = torch.Generator().manual_seed(1)
    for _ in range(STEPS):
        tokens = stretches[torch.randint(len(stretches), (BATCH,), generator=dice)]
        optimiser.zero_grad()
        (loss := model(tokens, labels=tokens).loss).backward()
        optimiser.step()
        losses.append(loss.item())
    return losses, {name: it.tolist() for name, it in model.state_dict().items()}


def with_only_loopback():
    """A prefix for a command. torchrun's store listens on every interface, whatever it is told."""
    script = 'PATH=$PATH:/usr/sbin:/sbin; hostname localhost && ip link set lo up && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--net", "--uts", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.call([*prefix, "true"]) != 0:
        skip("it needs iproute2, and `unshare -rn` to be allowed")
    return prefix


def test_all_three_kinds_of_parallelism_together_match_one_process(tmp_path):
    isolated = with_only_loopback()
    [(reference, weights)] = job(train_plainly, ranks=1)
    tiny_qwen().save_pretrained(tmp_path)
    launcher = [
        *isolated,
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    flags = (
        f"--from-scratch --tensor 2 --pipeline 2 --steps {STEPS} --length {LENGTH} --rate {RATE}"
    )
    command = [
        *launcher,
        "--nproc-per-node=8",
        EXAMPLE,
        "--model",
        tmp_path,
        "--save",
        tmp_path / "out",
    ]
    variables = {"UNISONO_INTERFACE": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    printed = subprocess.check_output(
        [*command, *flags.split()], env=os.environ | variables, timeout=300, text=True
    )
    assert list(map(float, re.findall(r"loss (\S+)", printed))) == pytest.approx(
        reference, rel=1e-4
    )

    def check_checkpoint(*_):
        from torch.distributed import checkpoint

        saved = {name: torch.zeros_like(torch.tensor(it)) for name, it in weights.items()}
        checkpoint.load(saved, checkpoint_id=tmp_path / "out")
        for name, tensor in saved.items():
            torch.testing.assert_close(
                tensor, torch.tensor(weights[name]), atol=2e-3, rtol=0, msg=name
            )

    job(check_checkpoint, ranks=1)
