"""Every distributed test in PyTorch's wheel passes, unless there is a reason here why it cannot."""

import json
import re
import subprocess
import sys
from pathlib import Path

from jobs import torch
from ranks import need, skip

need("expecttest")
AT_LEAST = 105
# Each run takes the tests that all before it have skipped.
RUNS = [("unisono", 2), ("mpi", 2), ("gloo", 2), ("gloo", 4), ("mpi", 8), ("gloo", 8)]

# By a pattern of the test's name.
CANNOT_PASS = {
    "test_ddp_logging_data_cpu": "PyTorch's C++ logs every third-party backend as `custom`",
    "test_accumulate_gradients_no_sync.*": "it builds its model only for backends of certain names",
    "test_monitored_barrier_.*": "it expects the wording of Gloo's errors",
    "test_barrier_timeout_group": "it expects the wording of Gloo's errors",
    "test_sparse_all_reduce_sum": "sparse tensors are not supported",
}
# By a pattern of the message with which PyTorch skips.
SKIPS_ITSELF = {
    r"accelerator|CUDA|(?i:nccl)": "it needs several GPUs, or NCCL's own options",
    r"github\.com/pytorch|racy": "PyTorch has switched it off as broken or flaky",
    "torchvision": "it needs that package, and a GPU",
}


def reason(table, text):
    return next((why for pattern, why in table.items() if re.search(pattern, text)), None)


def test_they_pass(tmp_path):
    if torch.__version__ < "2.16":
        skip("the tests of PyTorch before 2.16 check no results")
    outcomes, left = {}, []
    for guise, ranks in RUNS:
        command = [sys.executable, Path(__file__).with_name("packaged.py"), tmp_path, guise]
        printed = subprocess.check_output([*command, str(ranks), *left], timeout=600, text=True)
        latest = json.loads(printed.splitlines()[-1])
        for name, (outcome, message) in latest.items():
            outcomes[name] = outcome, outcomes.get(name, ("", ""))[1] + message + "\n"
        left = [name for name, (outcome, _) in latest.items() if outcome == "skipped"]

    explained = {
        "passed": lambda name, message: True,
        "failed": lambda name, message: reason(CANNOT_PASS, name),
        "skipped": lambda name, message: reason(SKIPS_ITSELF, message),
    }
    unexplained = {name: it for name, it in outcomes.items() if not explained[it[0]](name, it[1])}
    assert not unexplained, "\n".join(
        f"{name} {it[0]}: {it[1]}" for name, it in unexplained.items()
    )
    passed = sum(outcome == "passed" for outcome, _ in outcomes.values())
    print(f"{passed} of PyTorch's {len(outcomes)} tests have passed")
    assert passed >= AT_LEAST
