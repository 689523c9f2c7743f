"""The settings sort Paddle's ranks into islands too."""

import paddle_support  # noqa: F401  (skips without Paddle)
import stand_ins
from paddle_jobs import rank_environments, run_script

SCRIPT = """
import unisono.paddle, paddle, paddle.distributed as dist
dist.init_parallel_env()
rank = dist.get_rank()
total, parts = paddle.full([1000], rank + 1.0), [paddle.zeros([1]) for _ in range(3)]
dist.all_reduce(total, sync_op=False)
dist.alltoall(parts, [paddle.full([1], 10.0 * rank + to) for to in range(3)])
assert total.tolist() == [6] * 1000
assert [it.item() for it in parts] == [rank, 10 + rank, 20 + rank]
"""


def test_across_gloo_and_our_executor():
    environments = rank_environments(3)
    for variables in environments[::2]:
        variables.update(stand_ins.gloo_island(), UNISONO_LOG="info")
    statuses, outputs = zip(*run_script(SCRIPT, environments), strict=True)
    assert statuses == (0, 0, 0), outputs
    assert "rank 2 is one of 2 in an island of Gloo" in outputs[2]
