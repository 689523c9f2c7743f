"""The KV cache example, on a tiny Qwen."""

import contextlib
import io
import os
import runpy
import socket
import sys

import stand_in_device
import stand_ins
from jobs import needs_gpu, torch
from ranks import need, on_ranks

transformers, tokenizers = need("transformers"), need("tokenizers")
PROMPT, TOKENS, WORDS = [5, 60, 17, 3, 41, 8, 22, 9, 33], 12, 64


def save_tiny_qwen(folder):
    """Returns what it generates in one process. One layer's window is shorter than PROMPT."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    window = {"use_sliding_window": True, "sliding_window": 4}
    window["layer_types"] = ["full_attention", "sliding_attention", "full_attention"]
    # With small weights, the last token alone would decide the next.
    config = transformers.Qwen3Config(
        vocab_size=WORDS, initializer_range=0.5, **sizes, **heads, **window
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    model.save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(it): it for it in range(WORDS)}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)

    def generate(prompt):
        [whole] = model.generate(torch.tensor([prompt]), max_new_tokens=TOKENS, do_sample=False)
        return whole[len(prompt) :].tolist()

    assert generate(PROMPT) != generate([0, *PROMPT[1:]])
    return generate(PROMPT)


def run_example(folder, prefill, prepare=lambda: None):
    """Returns the tokens that rank 1 prints. Rank 0 first calls `prepare`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}

    def body(rank):
        os.environ.update(place, RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
        if rank == 0:
            prepare()
        sys.argv = ["kv_cache.py", "--model", str(folder), "--tokens", str(TOKENS)]
        sys.argv += ["--prefill", prefill, "--decode", "cpu"]
        sys.argv += ["--prompt", " ".join(map(str, PROMPT))]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            runpy.run_path(str(stand_ins.ROOT / "examples/kv_cache.py"), run_name="__main__")
        return list(map(int, printed.getvalue().split()))

    return on_ranks(2, body)[1]


def test_from_a_cpu_and_from_a_stand_in_device(tmp_path):
    stand_in_device.extension()
    settings = stand_ins.settings_of("cnrt")

    def install():
        os.environ.update(settings)
        stand_in_device.install("mlu", 0)

    # The ranks are forked from one process, which imports the model's code for all.
    def body(_):
        reference = save_tiny_qwen(tmp_path)
        assert run_example(tmp_path, "cpu") == reference
        assert run_example(tmp_path, "mlu:1", install) == reference

    on_ranks(1, body)


@needs_gpu
def test_from_a_gpu(tmp_path):
    [reference] = on_ranks(1, lambda _: save_tiny_qwen(tmp_path))
    assert run_example(tmp_path, "cuda") == reference
