"""Position-wise layers with a leading stack dimension."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn

from models.styles import Style


class Drawn(nn.Module):
    """A module that draws its own parameters, from the generator that it is given."""

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        """`std` is a Gaussian weight's spread; `scale` is 1 for teachers, less for learners."""
        raise NotImplementedError

    def before_rounding(self, nearest: Callable[[Tensor], Tensor]) -> None:
        """May adjust a teacher's weights, which `nearest` is about to round to a grid."""


class Linear(Drawn):
    """y = W x + b, on (stack, features, ...)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1, outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(1, outputs))

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        self.weight.normal_(0, std, generator=generator)

    def drop_bias(self) -> None:
        """Holds b at zero, as a buffer."""
        zeros = torch.zeros_like(self.bias)
        del self.bias
        self.register_buffer("bias", zeros)

    def forward(self, x: Tensor) -> Tensor:
        y = torch.baddbmm(self.bias.unsqueeze(-1), self.weight, x.flatten(2))
        return torch.unflatten(y, 2, x.shape[2:])


class Orthogonal(Drawn):
    """y = W x, where W starts with orthonormal rows or columns."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1, outputs, inputs))

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        nn.init.orthogonal_(self.weight[0], generator=generator)

    def forward(self, x: Tensor) -> Tensor:
        return torch.unflatten(torch.bmm(self.weight, x.flatten(2)), 2, x.shape[2:])


class Transition(Orthogonal):
    """The Λ of a recurrence. A learner's starts scaled down, so that its state starts stable."""

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        nn.init.orthogonal_(self.weight[0], gain=scale, generator=generator)

    def step(self, h: Tensor, drive: Tensor) -> Tensor:
        """Λ h + drive, on (stack, state, batch)."""
        return torch.baddbmm(drive, self.weight, h)


class MLP(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, width: int, hidden_layers: int, style: Style
    ) -> None:
        super().__init__()
        sizes = [inputs, *[width] * hidden_layers, outputs]
        self.layers = nn.ModuleList(Linear(m, n) for m, n in pairwise(sizes))
        self.style = style

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            x = self.style.sigma(layer(x))
        return self.style.last(last(x))
