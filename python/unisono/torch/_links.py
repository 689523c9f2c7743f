"""The communicators of one process group.

As with NCCL, those on GPUs are made on first use, when the device is known.
"""

from __future__ import annotations

import os
import threading
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import torch

from unisono._error import Error
from unisono._native import Comm, Mail, Setup
from unisono._numbers import BYTES, KIND, SUM
from unisono._torch_entry import device_types
from unisono.torch import _devices as devices
from unisono.torch._errors import in_pair
from unisono.torch._lanes import Lane

if TYPE_CHECKING:
    from unisono._native import Role


class Links:
    def __init__(self, store: Any, rank: int, ranks: int, timeout: timedelta) -> None:
        # PyTorch prefixes the keys with a device type, which may differ between ranks.
        self._store = getattr(store, "underlying_store", store)
        self.rank, self.ranks = rank, ranks
        milliseconds = max(1, round(timeout.total_seconds() * 1000))
        self._setup = Setup([("timeout", f"{milliseconds}ms")], [])
        self._arrivals = 0
        self._making = threading.Lock()
        self._lanes: dict[int | None, Lane] = {}

        is_cpu_rank = os.environ.get("UNISONO_DEVICE", "").lower() == "cpu"
        self._device_type = None if is_cpu_rank else devices.own_type()
        # Tags need a communicator that no library runs.
        bare = self._setup.changed([("accelerator", "none"), ("island_library", "none")])
        first = self._join("host", rank, ranks, bare.for_sends(), None)
        self._is_pipeline = first.is_pipeline()
        self.is_mixed = len(set(_all_gather(first, self._device_type is not None))) > 1
        """Some ranks have a GPU and some have none, so any call may match one on the other kind.

        Whose GPUs they are makes no difference.
        """
        self._host = None if self.is_mixed else first.split(0, rank, self._place(None)[0])
        self.mail = Mail(first)

    def on_host(self) -> Comm:
        """The communicator for collectives on CPU tensors."""
        if self._host is not None:
            return self._host
        device = devices.current(self._device_type) if self._device_type else None
        return (self._lanes.get(None) or self.lane(device)).comm

    def lane(self, device: torch.device | None, peer: int | None = None) -> Lane:
        """That of collectives on `device`, or of single sends to and receives from `peer`."""
        lane = self._lanes.get(peer)
        if lane is None:
            with self._making:
                lane = self._lanes.get(peer) or self._lanes.setdefault(
                    peer, self._new_lane(device, peer)
                )
        if lane.device != device:
            raise Error(
                f"the tensor is on {device}, but this group has used {lane.device}; a rank has "
                f"one GPU, so call torch.{self._device_type}.set_device before the first collective"
            )
        return lane

    def set_role(self, role: Role | None) -> None:
        """Labels all its communicators, also those that are yet to be made."""
        self.mail.set_role(role)
        self._setup = self._setup.changed([("role", role or "none")])
        self._is_pipeline = role == "pp"
        for comm in self._comms():
            comm.set_role(role)

    def synchronize(self) -> None:
        """Waits for the collectives and the current stream, and raises any error on the GPU."""
        if lane := self._lanes.get(None):
            lane.synchronize()
        for lane in list(self._lanes.values()):
            # Not a pair's own stream: its peer may match a send only after the barrier.
            if lane.device is not None:
                lane.module.current_stream(lane.device).synchronize()
            lane.check()

    def report_arrival(self) -> None:
        self._arrivals += 1
        self._store.set(f"unisono/arrived {self.rank} {self._arrivals}", "")

    def late_ranks(self) -> list[int]:
        """Those that have reported fewer arrivals than this one."""
        keys = [f"unisono/arrived {rank} {self._arrivals}" for rank in range(self.ranks)]
        return [rank for rank, key in enumerate(keys) if not self._store.check([key])]

    def abort(self) -> None:
        self.mail.abort()
        for comm in self._comms():
            comm.abort()

    def close(self) -> None:
        try:
            for lane in self._lanes.values():
                lane.synchronize()
        finally:
            self.mail.close()
            for comm in self._comms():
                comm.close()

    def _comms(self) -> list[Comm]:
        """In an order that all ranks share, since a library may wait for peers to end one."""
        on_host = [] if self._host is None else [self._host]
        peers = sorted(self._lanes.copy(), key=lambda peer: -1 if peer is None else peer)
        return [*on_host, *(self._lanes[peer].comm for peer in peers)]

    def _place(self, device: torch.device | None) -> tuple[Setup, int | None]:
        """The settings of a communicator on `device`, and its number if it is NVIDIA's."""
        if device is None:
            return self._setup.changed([("accelerator", "none")]), None
        if device.type not in device_types():
            raise Error(f"tensors on {device.type} are not supported", "unsupported")
        if self._device_type is None:
            raise Error(f"the tensor is on {device}, but UNISONO_DEVICE=cpu")
        platform, number = self._setup.accelerator or (devices.platform_of(device.type), None)
        if number not in (None, device.index):
            raise Error(f"the tensor is on {device}, but UNISONO_ACCELERATOR={platform}:{number}")
        if platform is None:
            return self._setup, device.index
        setup = self._setup.changed([("accelerator", f"{platform}:{device.index}")])
        return setup, device.index if platform == "cuda" else None

    def _new_lane(self, device: torch.device | None, peer: int | None) -> Lane:
        setup, number = self._place(device)
        pair = [] if peer is None else sorted([self.rank, peer])
        try:
            if not pair:
                return Lane(self._join("gpu", self.rank, self.ranks, setup, number), device)
            # Its size says nothing about the group's role.
            setup = setup.changed([("role", "pp" if self._is_pipeline else "none")]).for_sends()
            comm = self._join(f"pair {pair}", pair.index(self.rank), 2, setup, number)
            return Lane(comm, device, pair)
        except Error as error:
            if pair or error.kind != "timeout":
                raise in_pair(error, pair) from None
            hint = (
                "All ranks must take part in a group's first collective or batch on a GPU, and "
                "one with CPU tensors must see no GPU, or set UNISONO_DEVICE=cpu"
            )
            raise Error(f"{error}. {hint}", error.kind, error.rank) from None

    def _join(self, purpose: str, rank: int, ranks: int, setup: Setup, device: int | None) -> Comm:
        key = f"unisono/{purpose}"
        if rank == 0:
            own = setup.new_id()
            self._store.set(key, own)
            return setup.join(lambda: own, rank, ranks, device)

        # It is read again for each try, since an earlier group of this name may have left one.
        def read() -> bytes | None:
            return self._store.get(key) if self._store.check([key]) else None

        return setup.join(read, rank, ranks, device)


def _all_gather(comm: Comm, flag: bool) -> list[int]:
    flags = torch.full((comm.ranks,), flag, dtype=torch.uint8, device="cpu")
    start = flags.data_ptr()
    call = KIND["all-gather"], BYTES, start + comm.rank, 1, start, comm.ranks, SUM, 0, None
    comm.run(call, None)
    return flags.tolist()
