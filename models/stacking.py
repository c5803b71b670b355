"""Joining modules into a stack, and taking one member's weights out again."""

import copy
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from models.weight_decay import copy_marks

M = TypeVar("M", bound=nn.Module)


def _copied(module: M) -> M:
    copied = copy.deepcopy(module)
    copy_marks(module, copied)
    return copied


def stack(members: Sequence[M]) -> M:
    """A new module whose state is the members' states, joined along the leading dimension."""
    joined = _copied(members[0])
    if len(members) > 1:
        states = [member.state_dict() for member in members]
        for name, tensor in joined.state_dict(keep_vars=True).items():
            tensor.data = torch.cat([state[name] for state in states])
    return joined


def member_state(module: nn.Module, index: int, size: int) -> dict[str, Tensor]:
    """A copy, on the CPU, of the state of member `index` in a stack of `size`."""
    return {
        # A stack of one may wrap a plain module, whose tensors have no leading dimension to cut.
        name: (tensor[index : index + 1] if size > 1 else tensor).to("cpu", copy=True).contiguous()
        for name, tensor in module.state_dict().items()
    }


def member_of(module: M, index: int, size: int) -> M:
    """A copy of one member of a stack, as a stack of one on the same device."""
    alone = _copied(module)
    if size > 1:
        for tensor in alone.state_dict(keep_vars=True).values():
            tensor.data = tensor.data[index : index + 1].clone()
    return alone
