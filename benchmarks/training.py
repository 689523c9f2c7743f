#!/usr/bin/env python3
"""Measures what compression does to a language model's loss, and to the time of its steps.

It needs `unisono`, PyTorch, transformers and matplotlib installed. The slow link needs root.
"""

import argparse
import json
import pydoc_data.topics
import re
import secrets
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import contenders
import harness
from contenders import Seat
from harness import BUILD, PEERS, ROOT, Target
from namespaces import INTERFACE, two_hosts
from network import LINK_RATE
from parts import Part, alternate, offer_parts, run_parts

SEEDS = [1, 2, 3]
STEPS = 600
TARGET_PERCENT_OF_LOSS = 0.25
TARGET_PERCENT_COMPRESSED = 90.0
TARGET_GAIN = 1.24
# For each kind of parallelism, the host of each rank.
HOSTS = {"dp": [0, 0, 1, 1], "tp": [0, 1]}


def sdp4bit(**keys: object) -> str:
    config = ", ".join(f"{key} = {json.dumps(value)}" for key, value in keys.items())
    return f'{{ compressor = "sdp4bit", config = {{ {config} }} }}'


TACO = '{ compressor = "taco" }'
GRADIENTS = {
    "dp.reduce_scatter.intra": sdp4bit(quantBits=8, groupCount=128, hadamard=True),
    "dp.reduce_scatter.inter": sdp4bit(quantBits=4, groupCount=128, hadamard=True),
}
COARSE = sdp4bit(quantBits=4, groupCount=8192)
RULES: dict[str, dict[str, dict[str, str]]] = {
    "dp": {
        "SDP4Bit": GRADIENTS | {"dp.all_gather.default": sdp4bit(quantBits=4, subAdd=True)},
        "coarse": {"dp.reduce_scatter.default": COARSE, "dp.all_gather.default": COARSE},
    },
    "tp": {"TACO": {"tp.all_reduce.default": TACO}, "coarse": {"tp.all_reduce.default": COARSE}},
}
# FSDP gathers many layers of one shape, so no difference from the latest would be small.
EVERY_KIND = GRADIENTS | {
    "dp.all_gather.default": sdp4bit(quantBits=8, groupCount=128),
    "tp.all_reduce.default": TACO,
    "pp.sendrecv.forward.default": TACO,
    "pp.sendrecv.backward.default": TACO,
}
MODEL = {
    "model_type": "qwen3",
    "vocab_size": 4096,
    "hidden_size": 512,
    "intermediate_size": 1536,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 64,
}
STEP_FLAGS = "--from-scratch --tensor 2 --pipeline 2 --batch 8 --length 128 --steps 8"
UNTIMED_STEPS = 2


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    offer_parts(parser, PARTS)
    add("--text", type=Path, help="what to train on (default: Python's language reference)")
    add(
        "--steps", type=harness.positive, default=STEPS, help=f"a multiple of 10 (default: {STEPS})"
    )
    add("--timeout", type=float, default=900, help="seconds for a run (default: 900)")
    add("--output", type=Path, default=BUILD / "training.json", help="where to save the results")
    add("--plot", type=Path, default=BUILD / "training.svg", help="where to save the curves")
    return parser.parse_args()


def saved(name: str, text: str) -> Path:
    path = BUILD / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def policy(rules: dict[str, str], data: int, tensor: int, pipeline: int) -> Path:
    lines = ['runtime = { mode = "training", compression_threshold_bytes = 65536 }']
    lines += ["autotune.enabled = false", "[training]"]
    sizes = {"data": data, "tensor": tensor, "pipeline": pipeline}
    lines += [f"classifier.{kind}_parallel_size = {size}" for kind, size in sizes.items()]
    return saved("training.toml", "\n".join([*lines, *(f"{it} = {rules[it]}" for it in rules), ""]))


def train(arguments: argparse.Namespace, kind: str, rules: dict[str, str], seed: int) -> Any:
    hosts = HOSTS[kind]
    sizes = (len(hosts), 1, 1) if kind == "dp" else (1, len(hosts), 1)
    text = arguments.text or saved("reference.txt", "".join(pydoc_data.topics.topics.values()))
    meeting = BUILD / f"meeting-{secrets.token_hex(8)}"
    settings = {"UNISONO_CONFIG": str(policy(rules, *sizes)) if rules else "none"}
    settings |= {"UNISONO_INTERFACE": "lo", "UNISONO_FILE": str(meeting)}
    settings |= {"UNISONO_RANKS": str(len(hosts))}
    job = [sys.executable, PEERS / "loss_job.py", kind, text, seed, arguments.steps]
    ranks = [
        ["env", f"UNISONO_RANK={rank}", f"UNISONO_HOST_ID={host}", *job]
        for rank, host in enumerate(hosts)
    ]
    print(f"{kind} with {len(rules)} rules, seed {seed}", file=sys.stderr)
    return json.loads(harness.run(contenders.together(ranks), arguments.timeout, settings))


def loss(arguments: argparse.Namespace) -> Part:
    table = [["", "codec", "mean loss", "lowest", "highest", "gap %", "by seed", "% compressed"]]
    targets, samples = [], {}
    for kind, recipes in RULES.items():
        runs = samples[kind] = {
            name: [train(arguments, kind, rules, seed) for seed in SEEDS]
            for name, rules in {"none": {}, **recipes}.items()
        }
        finals = {name: [run["losses"][-1][1] for run in runs[name]] for name in runs}
        for name, each in finals.items():
            gap = 100 * (mean(each) / mean(finals["none"]) - 1)
            gaps = [f"{100 * (a / b - 1):+.2f}" for a, b in zip(each, finals["none"], strict=True)]
            share = 100 * min(run["compressed"] for run in runs[name])
            spread = [f"{it(each):.4f}" for it in (mean, min, max)]
            table.append([kind, name, *spread, f"{gap:+.2f}", " ".join(gaps), f"{share:.1f}"])
            if name != "none":
                bound, is_good = TARGET_PERCENT_OF_LOSS, name != "coarse"
                targets.append(Target(f"{kind}, {name}: gap", abs(gap), bound, "%", is_good))
                targets.append(
                    Target(f"{kind}, {name}: compressed", share, TARGET_PERCENT_COMPRESSED, "%")
                )
    plot(samples, arguments.plot)
    return Part(f"Validation loss after {arguments.steps} steps", table, targets, samples)


def plot(samples: dict[str, dict[str, list[Any]]], path: Path) -> None:
    """The mean of the seeds as a line, and their range as a band."""
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, panels = pyplot.subplots(
        2, len(samples), figsize=(9, 5.5), sharex=True, layout="constrained"
    )
    for (kind, runs), (above, below) in zip(samples.items(), panels.T, strict=True):
        steps = [step for step, _ in runs["none"][0]["losses"]]
        curves = {name: [[it for _, it in run["losses"]] for run in runs[name]] for name in runs}
        for name, own in curves.items():
            pairs = zip(own, curves["none"], strict=True)
            gaps = [[100 * (a / b - 1) for a, b in zip(*pair, strict=True)] for pair in pairs]
            for panel, by_seed in (above, own), (below, gaps):
                by_step = list(zip(*by_seed, strict=True))
                panel.plot(
                    steps, list(map(mean, by_step)), "--" if name == "none" else "-", label=name
                )
                panel.fill_between(
                    steps, list(map(min, by_step)), list(map(max, by_step)), alpha=0.2
                )
        title = {"dp": "Data parallel", "tp": "Tensor parallel"}[kind]
        above.set(title=title, ylabel="validation loss")
        below.set(xlabel="step", ylabel="gap to the same seed, %")
        above.legend(title="codec")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def step_seconds(arguments: argparse.Namespace, seats: list[Seat], rules: dict[str, str]) -> float:
    model = saved("model/config.json", json.dumps(MODEL)).parent
    job = {
        "MASTER_ADDR": seats[0].host.address,
        "MASTER_PORT": contenders.PORT,
        "WORLD_SIZE": len(seats),
        "OMP_NUM_THREADS": 1,
        "UNISONO_INTERFACE": INTERFACE,
        "UNISONO_CONFIG": policy(rules, 2, 2, 2) if rules else "none",
    }
    example = [
        sys.executable,
        ROOT / "examples/causal_lm.py",
        "--model",
        model,
        *STEP_FLAGS.split(),
    ]
    ranks = [seat.command({**job, "RANK": rank}, example) for rank, seat in enumerate(seats)]
    printed = harness.run(contenders.together(ranks), arguments.timeout)
    return median(map(float, re.findall(r"seconds (\S+)", printed)[UNTIMED_STEPS:]))


def steps(arguments: argparse.Namespace) -> Part:
    with two_hosts() as hosts:
        for host in hosts:
            host.limit_link(LINK_RATE)
        # A rank's three partners each differ from it in one bit, and so are on the other host.
        seats = [Seat(hosts[rank.bit_count() % 2]) for rank in range(8)]
        policies = {"plain": {}, "compressed": EVERY_KIND}
        sides = {side: partial(step_seconds, arguments, seats, it) for side, it in policies.items()}
        times = alternate("steps", arguments.repeats, sides)
    table = [["", "seconds a step"], *([side, f"{median(times[side]):.2f}"] for side in times)]
    gain = median(times["plain"]) / median(times["compressed"])
    title = f"The language-model example on 2 x 2 x 2 ranks across a link of {LINK_RATE}"
    return Part(title, table, [Target("compressed steps", gain, TARGET_GAIN, "x")], times)


PARTS: dict[str, Callable[[argparse.Namespace], Part]] = {"loss": loss, "steps": steps}


def main() -> None:
    arguments = parse_arguments()
    run_parts(PARTS, arguments, arguments.steps == STEPS)


if __name__ == "__main__":
    harness.exit_after(main)
