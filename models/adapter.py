"""Any plain torch module, as a stack of one."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Generator, Tensor, nn

from models.learner import Learner, Output


class BrokenRule(Exception):
    """The user's code runs, and does what it must not. The message starts from "it" or "its"."""


@contextmanager
def defaults_kept() -> Iterator[None]:
    """Undoes what a library may set for the whole process as it is imported or first used."""
    dtype, gradients = torch.get_default_dtype(), torch.is_grad_enabled()
    try:
        yield
    finally:
        torch.set_default_dtype(dtype)
        torch.set_grad_enabled(gradients)


def _tensor_in(output: Any) -> Tensor:
    """The output itself, its logits, or the first of a tuple, as from a recurrent layer."""
    if isinstance(output, Mapping) and "logits" in output:
        return _tensor_in(output["logits"])
    if hasattr(output, "logits"):
        return _tensor_in(output.logits)
    if isinstance(output, tuple | list) and output:
        return _tensor_in(output[0])
    if not isinstance(output, Tensor):
        raise BrokenRule(
            "it must return a tensor, a tuple that starts with one, or something with logits, and "
            f"not a {type(output).__name__}"
        )
    return output


def batch_first(function: Callable[[Tensor], Any], x: Tensor) -> Tensor:
    """Applies a map of (batch, time, features) to (stack, features, time, batch).

    Integer tokens are given to it as (batch, time).
    """
    stack, _, length, count = x.shape
    given = x.permute(0, 3, 2, 1).flatten(0, 1)
    given = given if x.is_floating_point() else given[..., 0]
    try:
        with defaults_kept():  # It gets a copy, which it may overwrite or view in another shape.
            y = _tensor_in(function(given.clone(memory_format=torch.contiguous_format)))
    except Exception as error:
        error.add_note(f"[on sequences of {length} tokens]")
        raise
    if y.ndim not in (2, 3) or y.shape[:2] != (stack * count, length):
        raise BrokenRule(
            f"given {stack * count} sequences of length {length}, it returned the shape "
            f"{tuple(y.shape)}, not ({stack * count}, {length}, features)"
        )
    y = y.reshape(stack, count, length, -1).permute(0, 3, 2, 1)
    return y.to(x.dtype if x.is_floating_point() else torch.float32)


class Adapter(Learner):
    stackable = False
    replayable = False  # Plain code may branch on its inputs.

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Output:
        # The state takes a second pass, which a step of training can do without.
        return Output(self.outputs(x), None if self.training else self.hidden(x))

    def outputs(self, x: Tensor) -> Tensor:
        return batch_first(self._real, x)

    def _real(self, x: Tensor) -> Tensor:
        if (y := _tensor_in(self.module(x))).is_complex():
            raise BrokenRule("its output is complex; return its real part")
        return y

    def hidden(self, x: Tensor) -> Tensor | None:
        method = getattr(self.module, "hidden", None)  # A layer or a size may have that name too.
        if not inspect.ismethod(method):
            return None

        def real(x: Tensor) -> Tensor:
            h = _tensor_in(method(x))
            return torch.cat([h.real, h.imag], -1) if h.is_complex() else h

        return batch_first(real, x)

    def draw_as_teacher(self, generator: Generator, probe: Tensor) -> None:
        """It keeps the weights that its constructor drew."""

    def draw_as_learner(self, generator: Generator, probe: Tensor) -> None:
        """It keeps the weights that its constructor drew."""

    def stacked_parameters(self) -> list[tuple[nn.Parameter, tuple[int, ...]]]:
        """Complex ones come first, as in a flat buffer each must start at an even place."""
        trained = (p for p in self.parameters() if p.requires_grad)
        return [(p, tuple(p.shape)) for p in sorted(trained, key=lambda p: not p.is_complex())]
