"""Any plain torch module, as a stack of one."""

import inspect
from collections.abc import Callable

import torch
from torch import Generator, Tensor, nn

from models.learner import Learner, Output


def batch_first(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Applies a map of (batch, time, features) to (stack, features, time, batch).

    Integer tokens are given to it as (batch, time).
    """
    stack, _, length, count = x.shape
    given = x.permute(0, 3, 2, 1).flatten(0, 1).clone()  # a copy, which it may overwrite
    y = function(given if x.is_floating_point() else given[..., 0])
    if not isinstance(y, Tensor):
        raise TypeError(f"it must return one tensor, not a {type(y).__name__}")
    if y.ndim not in (2, 3) or y.shape[:2] != (stack * count, length):
        raise ValueError(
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
        return Output(batch_first(self.module, x), None if self.training else self.hidden(x))

    def hidden(self, x: Tensor) -> Tensor | None:
        method = getattr(self.module, "hidden", None)  # A layer or a size may have that name too.
        return batch_first(method, x) if inspect.ismethod(method) else None

    def draw_as_teacher(self, generator: Generator, probe: Tensor) -> None:
        """It keeps the weights that its constructor drew."""

    def draw_as_learner(self, generator: Generator, probe: Tensor) -> None:
        """It keeps the weights that its constructor drew."""

    def stacked_parameters(self) -> list[tuple[nn.Parameter, tuple[int, ...]]]:
        return [(p, tuple(p.shape)) for p in self.parameters() if p.requires_grad]
