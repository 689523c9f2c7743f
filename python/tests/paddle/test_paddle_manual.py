"""The code on the manual's page, in every rank."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from paddle_support import RANKS, check, dist, paddle, rank

pytestmark = pytest.mark.on_ranks

PAGE = (Path(__file__).parents[3] / "docs/paddle.md").read_text()
FIRST, STATIC = re.findall(r"test_paddle_manual.py -->\n```python\n(.*?)```", PAGE, re.S)
MEAN_OF_RANKS = (RANKS - 1) / 2


def test_the_first_program_averages_its_gradients() -> None:
    names: dict[str, Any] = {}
    exec(FIRST, names)
    check(names["model"].parameters()[0].grad, np.full((4, 1), MEAN_OF_RANKS))


def test_a_static_graph_steps_by_the_average() -> None:
    names: dict[str, Any] = {"dist": dist}
    exec(STATIC, names)
    paddle.enable_static()
    try:
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup):
            zeros = paddle.nn.initializer.Constant(0)
            weight = paddle.create_parameter([1], "float32", default_initializer=zeros)
            loss = (weight * float(rank)).sum()
            names["minimize"](paddle.optimizer.SGD(1.0), loss)
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(startup)
        losses = [executor.run(main, {}, [loss])[0] for _ in range(2)]
    finally:
        paddle.disable_static()
    check(losses, [0, -MEAN_OF_RANKS * rank])
