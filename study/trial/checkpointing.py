"""How the parts of a training state are saved and restored.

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
        """Each tensor is (stack, ...), and may be a view of the part's own."""
        ...

    def load_state_dict(self, state: Tensors, /) -> None:
        """Copies into the tensors that a training step uses, as a tape points at their memory."""
        ...


class Parts:
    """Several parts as one."""

    def __init__(self, parts: Mapping[str, Stateful]) -> None:
        self.parts = parts

    def state_dict(self) -> Tensors:
        return {f"{n}/{k}": x for n, p in self.parts.items() for k, x in p.state_dict().items()}

    def load_state_dict(self, state: Tensors) -> None:
        for name, part in self.parts.items():
            part.load_state_dict(under(name, state))


class Live:
    """Tensors that already have a row for each member."""

    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors

    def state_dict(self) -> Tensors:
        return self.tensors

    def load_state_dict(self, state: Tensors) -> None:
        for name, x in self.tensors.items():
            x.copy_(state[name].view(x.shape))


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


def under(name: str, state: Tensors) -> Tensors:
    start = f"{name}/"
    return {key.removeprefix(start): x for key, x in state.items() if key.startswith(start)}


def shared(value: int | list[int], size: int) -> Tensor:
    """Something that all members have alike, in a row for each."""
    x = torch.tensor(value, dtype=torch.int64)
    return x.expand(size, *x.shape)


def snapshot(part: Stateful) -> Tensors:
    return {name: x.clone() for name, x in part.state_dict().items()}


def member_bytes(state: Tensors, member: int) -> bytes:
    rows = {name: x[member].to("cpu", copy=True).contiguous() for name, x in state.items()}
    return to_bytes(rows)


def joined(members: list[bytes]) -> Tensors:
    states = list(map(from_bytes, members))
    return {name: torch.stack([state[name] for state in states]) for name in states[0]}
