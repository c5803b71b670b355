"""Storing, restoring and casting tensors, which in a user's module may be complex or may grow.

A part of a training state gives its tensors with a row for each member of the stack. So one
member's state can be cut out, and later joined with those of other members than it had beside it.
"""

import json
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from models.user_model.adapter import EXTRA_STATE

Tensors = dict[str, Tensor]

COMPLEX = "#complex"  # ends the stored name of a tensor whose last dimension holds its two parts
NOTE = "python_state"  # the key of the note in a file's metadata


def as_real(x: Tensor) -> Tensor:
    """Return a complex tensor as pairs of real numbers, in the same memory."""
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def viewed_like(flat: Tensor, x: Tensor) -> Tensor:
    """Return a flat real tensor viewed in the shape of x, and as complex if x is."""
    return torch.view_as_complex(flat.view(*x.shape, 2)) if x.is_complex() else flat.view_as(x)


def to_bytes(tensors: Tensors, note: str = "") -> bytes:
    """Return a safetensors file. The note goes in its metadata, which other readers pass over."""
    real = {
        name + COMPLEX if x.is_complex() else name: as_real(x).contiguous()
        for name, x in tensors.items()
    }
    return safetensors.torch.save(real, {NOTE: note} if note else None)


def from_bytes(content: bytes) -> Tensors:
    return {
        name.removesuffix(COMPLEX): torch.view_as_complex(x) if name.endswith(COMPLEX) else x
        for name, x in safetensors.torch.load(content).items()
    }


def restore(module: nn.Module, state: Tensors) -> None:
    """Load a `state_dict` whose buffers may have other sizes than the module's, or be new."""
    held = module.state_dict(keep_vars=True)
    device = next((x.device for x in held.values()), None)
    paths = dict(module.named_modules(remove_duplicate=False))
    for name, x in state.items():
        (path, _, last), now = name.rpartition("."), held.get(name)
        unlike = now is None or (now.shape, now.dtype) != (x.shape, x.dtype)
        if unlike and not isinstance(now, nn.Parameter) and path in paths and last != EXTRA_STATE:
            vars(paths[path]).pop(last, None)
            paths[path].register_buffer(last, torch.empty_like(x, device=device))
    module.load_state_dict(state)


def cast(module: nn.Module, dtype: torch.dtype) -> None:
    """Cast a module. `module.to(dtype)` would drop the imaginary parts of complex weights."""

    def converted(x: Tensor) -> Tensor:
        if x.is_complex():
            return x.to(dtype.to_complex())
        return x.to(dtype) if x.is_floating_point() else x

    module._apply(converted)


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


def as_rows(value: object, size: int = 1) -> Tensor:
    """Repeat a value that all members share in a row for each, as the bytes of its JSON."""
    text = bytearray(json.dumps(value, default=np.ndarray.tolist).encode())
    return torch.frombuffer(text, dtype=torch.uint8).expand(size, -1)


def from_rows(rows: Tensor) -> Any:
    return json.loads(rows[0].numpy().tobytes())


def snapshot(part: Stateful) -> Tensors:
    return {name: x.clone() for name, x in part.state_dict().items()}


def member_bytes(state: Tensors, member: int) -> bytes:
    return to_bytes({name: x[member].to("cpu", copy=True) for name, x in state.items()})


def join_members(members: list[bytes]) -> Tensors:
    states = list(map(from_bytes, members))
    return {name: torch.stack([state[name] for state in states]) for name in states[0]}
