"""Storing, restoring and casting weights, which in a user's module may be complex or may grow."""

import json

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


def metadata_in(content: bytes) -> str:
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return str(header.get("__metadata__", {}).get(NOTE, ""))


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
