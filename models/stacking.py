"""Joining modules into a stack, and taking one member's weights out again."""

import copy
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from models.weight_decay import copy_marks

M = TypeVar("M", bound=nn.Module)


def _copy_with_marks(module: M) -> M:
    copied = copy.deepcopy(module)
    copy_marks(module, copied)
    return copied


def stack(members: Sequence[M]) -> M:
    """Return a new module whose state joins the members' states along the leading dimension."""
    joined = _copy_with_marks(members[0])
    if len(members) > 1:
        states = [member.state_dict() for member in members]
        for name, tensor in joined.state_dict(keep_vars=True).items():
            tensor.data = torch.cat([state[name] for state in states])
    return joined


def member_state(module: nn.Module, index: int, size: int) -> dict[str, Tensor]:
    """Copy to the CPU the state of member `index` in a stack of `size`."""
    return {
        # A stack of one may wrap a plain module, whose tensors have no leading dimension to cut.
        name: (tensor[index : index + 1] if size > 1 else tensor).to("cpu", copy=True).contiguous()
        for name, tensor in module.state_dict().items()
    }


def copy_member(module: M, index: int, size: int) -> M:
    """Copy one member of a stack, as a stack of one on the same device."""
    alone = _copy_with_marks(module)
    if size > 1:
        for tensor in alone.state_dict(keep_vars=True).values():
            tensor.data = tensor.data[index : index + 1].clone()
    return alone
