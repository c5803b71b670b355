"""Saving and restoring the parts of a training state.

A part gives its state as tensors that have a row for each member of the stack. So one member's
state can be cut out, and later joined with those of other members than it had beside it.
"""

from collections.abc import Mapping
from typing import Protocol

import torch
from torch import Tensor, nn

from study.trial.weights import Tensors, from_bytes, restore, to_bytes


class Stateful(Protocol):
    def state_dict(self) -> Tensors:
        """Return tensors of shape (stack, ...), which may be views of the part's own."""

    def load_state_dict(self, state: Tensors, /) -> None:
        """Copy into the tensors that a training step uses, as a tape points at their memory."""


class Parts:
    """A state made of named parts. A part may be a tensor with a row for each member."""

    def __init__(self, parts: Mapping[str, Stateful | Tensor]) -> None:
        self.parts = dict(parts)

    def state_dict(self) -> Tensors:
        state: Tensors = {}
        for name, part in self.parts.items():
            state |= {name: part} if isinstance(part, Tensor) else prefixed(name, part.state_dict())
        return state

    def load_state_dict(self, state: Tensors) -> None:
        for name, part in self.parts.items():
            if isinstance(part, Tensor):
                part.copy_(state[name].view(part.shape))
            else:
                part.load_state_dict(unprefixed(name, state))


class Weights:
    """A module's parameters and persistent buffers."""

    def __init__(self, module: nn.Module, size: int) -> None:
        # Each row is what the member would hold as a stack of one. Such a stack may wrap a plain
        # module, whose tensors have no leading dimension to cut along.
        self.module, self.added = module, int(size > 1)

    def state_dict(self) -> Tensors:
        return {name: x.unsqueeze(self.added) for name, x in self.module.state_dict().items()}

    def load_state_dict(self, state: Tensors) -> None:
        restore(self.module, {name: x.squeeze(self.added) for name, x in state.items()})


def prefixed(name: str, state: Tensors) -> Tensors:
    return {f"{name}/{key}": x for key, x in state.items()}


def unprefixed(name: str, state: Tensors) -> Tensors:
    start = f"{name}/"
    return {key.removeprefix(start): x for key, x in state.items() if key.startswith(start)}


def as_rows(value: int | list[int], size: int) -> Tensor:
    """Repeat a value that all members share, in a row for each."""
    x = torch.tensor(value, dtype=torch.int64)
    return x.expand(size, *x.shape)


def snapshot(part: Stateful) -> Tensors:
    return {name: x.clone() for name, x in part.state_dict().items()}


def member_bytes(state: Tensors, member: int) -> bytes:
    return to_bytes({name: x[member].to("cpu", copy=True) for name, x in state.items()})


def join_members(members: list[bytes]) -> Tensors:
    states = list(map(from_bytes, members))
    return {name: torch.stack([state[name] for state in states]) for name in states[0]}
