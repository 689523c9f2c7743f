"""Labels for process groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist

from unisono._arguments import check_optional_text
from unisono._error import Error
from unisono.torch._errors import translate
from unisono.torch._operations import Operations

if TYPE_CHECKING:
    from unisono._native import Role


def set_role(role: Role | None, group: dist.ProcessGroup | None = None) -> None:
    """Says which rules of a policy for training a group follows: "dp", "tp", "pp", or none.

    All its ranks must give the same, while none of its calls is under way. Without a policy it
    changes nothing, nor on a rank that is not in the group.
    """
    labelled: Any = group or dist.group.WORLD
    if labelled == dist.GroupMember.NON_GROUP_MEMBER:
        return
    backends = [labelled]
    if labelled is not None and not isinstance(labelled, Operations):
        backends = [labelled._get_backend(torch.device(it)) for it in labelled._device_types]
    ours = {backend for backend in backends if isinstance(backend, Operations)}
    if not ours:
        raise ValueError("only a group of the unisono backend can have a role")
    try:
        check_optional_text(role=role)
        for backend in ours:
            backend._links.set_role(role)
    except Error as error:
        raise translate(error) from error
