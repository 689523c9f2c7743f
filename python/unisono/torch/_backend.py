"""What `init_process_group` and `new_group` get."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Backend

from unisono.torch._operations import Operations

# PyTorch holds only the C++ half of a backend, so the Python half is kept until it is shut down.
_OPEN: set[UnisonoBackend] = set()


def create(store: Any, rank: int, ranks: int, timeout: timedelta) -> Any:
    if torch.__version__ < "2.14.1":
        from unisono.torch._process_group import UnisonoProcessGroup

        return UnisonoProcessGroup(store, rank, ranks, timeout)
    return UnisonoBackend(store, rank, ranks, timeout)


class UnisonoBackend(Operations, Backend):  # type: ignore[misc, unused-ignore]
    def __init__(self, store: Any, rank: int, ranks: int, timeout: timedelta) -> None:
        Backend.__init__(self, rank, ranks)
        self._connect(store, rank, ranks, timeout)
        _OPEN.add(self)

    @property
    def supports_coalescing(self) -> bool:
        return True

    def _get_sequence_number_for_group(self) -> int:
        """`TORCH_DISTRIBUTED_DEBUG=DETAIL` compares it between the ranks."""
        return self._dispatcher.collectives

    def monitored_barrier(self, opts: Any, wait_all_ranks: bool) -> None:
        self._links.report_arrival()
        try:
            self.barrier(opts).wait(opts.timeout)
        except dist.DistBackendError as error:
            if late := self._links.late_ranks():
                names = ", ".join(f"rank {rank}" for rank in late)
                raise dist.DistBackendError(
                    f"{names} did not reach the barrier. {error}"
                ) from error
            raise

    def abort(self) -> None:
        _OPEN.discard(self)
        Operations.abort(self)

    def shutdown(self) -> None:
        _OPEN.discard(self)
        Operations.shutdown(self)
