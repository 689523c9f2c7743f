"""PyTorch's own tests of a backend, which come in its wheel. Prints each one's outcome as JSON.

Usage: packaged.py FOLDER GUISE RANKS [TEST...]. Many tests skip unless the backend has a certain
name, so they are imported under the name GUISE. They always run on Unisono.
"""

import json
import multiprocessing
import os
import sys
import tempfile
import unittest

folder, guise, ranks, *chosen = sys.argv[1:]
os.environ |= {"BACKEND": guise, "WORLD_SIZE": ranks, "TEMP_DIR": tempfile.mkdtemp(dir=folder)}
os.environ |= {"UNISONO_INTERFACE": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}

from torch.testing._internal.common_distributed import DistTestCases  # noqa: E402

import unisono.torch  # noqa: E402, F401

for feature in ("ddp", "subgroup", "plugin"):
    DistTestCases.backend_feature[feature].add("unisono")

from torch.testing._internal.distributed import distributed_test as tests  # noqa: E402

tests.BACKEND = os.environ["BACKEND"] = "unisono"


class Packaged(tests.TestDistBackend, tests.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        # Forking spares each rank of each test the import of PyTorch.
        self._start_processes(multiprocessing.get_context("fork").Process)


if __name__ == "__main__":
    names = chosen or unittest.defaultTestLoader.getTestCaseNames(Packaged)
    outcomes = dict.fromkeys(names, ("passed", ""))
    result = unittest.TextTestRunner().run(unittest.TestSuite(map(Packaged, names)))
    for outcome, cases in [
        ("skipped", result.skipped),
        ("failed", result.failures + result.errors),
    ]:
        outcomes |= {test._testMethodName: (outcome, why) for test, why in cases}
    print(json.dumps(outcomes))
