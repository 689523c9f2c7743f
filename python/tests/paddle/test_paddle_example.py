"""The example, as a user first runs it: under Paddle's launcher, with no compiled plugin."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from paddle_jobs import environment, run_script
from paddle_support import paddle

EXAMPLE = Path(__file__).parents[3] / "examples" / "paddle_ernie.py"
STEPS = 30


def losses(output):
    return [float(loss) for loss in re.findall(r"^step \d+ loss (\S+)$", output, re.MULTILINE)]


def launch(arguments, folder):
    compiler = folder / "counting-compiler"
    compiler.write_text(f'#!/bin/sh\necho >>"$0.runs"\nexec {os.environ.get("CXX", "c++")} "$@"\n')
    compiler.chmod(0o755)
    command = [sys.executable, "-m", "paddle.distributed.launch", "--host", "127.0.0.1"]
    command += ["--nproc_per_node", "2", "--log_dir", folder, EXAMPLE, *arguments]
    variables = environment(UNISONO_CACHE=str(folder / "cache"), CXX=str(compiler))
    with subprocess.Popen(command, env=variables, cwd=folder) as launcher:
        try:
            assert launcher.wait(120) == 0
        finally:
            # On this signal the launcher ends its ranks.
            launcher.terminate()
    return (folder / "workerlog.0").read_text()


def run_on_plain_paddle(arguments):
    script = f"""
import runpy, sys, types
sys.modules["unisono.paddle"] = types.ModuleType("unisono.paddle")
sys.argv[1:] = {arguments!r}
runpy.run_path({str(EXAMPLE)!r}, run_name="__main__")
assert sys.modules["paddle"].get_device() == "cpu"
"""
    [(status, output)] = run_script(script, [environment()])
    assert status == 0, output
    return output


def test_two_ranks_match_one_process(tmp_path):
    files = [str(tmp_path / name) for name in ("parallel.pdparams", "single.pdparams")]
    parallel = losses(launch(["--steps", str(STEPS), "--save", files[0]], tmp_path))
    single = losses(run_on_plain_paddle(["--steps", str(STEPS), "--save", files[1]]))

    assert (tmp_path / "counting-compiler.runs").read_text() == "\n"
    assert len(parallel) == STEPS
    assert parallel[-1] < 0.7 * parallel[0]
    np.testing.assert_allclose(parallel, single, rtol=1e-4)
    weights, expected = (paddle.load(file, return_numpy=True) for file in files)
    assert weights.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(weights[name], expected[name], atol=1e-3, err_msg=name)
