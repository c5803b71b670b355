"""Layers with a leading stack dimension."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn

from models.kernels.convolution import lagged_sum
from models.kernels.embedding import look_up
from models.kernels.norms import layer_norm, rms_norm
from models.kernels.product import product
from models.styles import Style


def rows(x: Tensor) -> Tensor:
    """View (stack, features, time, batch) as (stack, batch, time, features), or the reverse."""
    return x.transpose(1, 3)


def draw_as_torch(weight: Tensor, inputs: int, generator: Generator) -> None:
    """Draw as torch's own layers do: uniformly, up to 1/√inputs in size."""
    weight.uniform_(-(inputs**-0.5), inputs**-0.5, generator=generator)


class Drawn(nn.Module):
    """A module that draws its own parameters, from the generator that it is given."""

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        """Draw the parameters.

        `std` is a Gaussian weight's spread. `scale` is 1 for teachers, and less for learners.
        """
        raise NotImplementedError

    def before_rounding(self, nearest: Callable[[Tensor], Tensor]) -> None:
        """Adjust a teacher's weights, if need be, before `nearest` rounds them to a grid."""


class Linear(Drawn):
    """The affine map y = W x + b, on (stack, features, ...).

    With `by_rows`, each token's features lie side by side in the output's memory, which suits norms
    and attention. The order of the dimensions is the same either way.
    """

    def __init__(self, inputs: int, outputs: int, by_rows: bool = False, bias: bool = True) -> None:
        super().__init__()
        self.by_rows = by_rows
        self.weight = nn.Parameter(torch.zeros(1, outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(1, outputs)) if bias else None

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        self.weight.normal_(0, std, generator=generator)

    def drop_bias(self) -> None:
        """Hold any b at zero, as a buffer."""
        if self.bias is not None:
            zeros = torch.zeros_like(self.bias)
            del self.bias
            self.register_buffer("bias", zeros)

    def forward(self, x: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.unsqueeze(1 if self.by_rows else 2)
        if self.by_rows:
            y = product(rows(x).flatten(1, 2), self.weight.mT, bias)
            return rows(torch.unflatten(y, 1, rows(x).shape[1:3]))
        y = product(self.weight, x.flatten(2), bias)
        return torch.unflatten(y, 2, x.shape[2:])


class Table(Drawn):
    """An embedding of integers: (stack, 1, time, batch) -> (stack, features, time, batch)."""

    def __init__(self, entries: int, features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1, entries, features))

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        """Draw vectors that are at most about 1 long, as a table is not rescaled on the probe."""
        self.weight.normal_(0, min(std, self.weight.shape[2] ** -0.5), generator=generator)

    def forward(self, index: Tensor) -> Tensor:
        return rows(look_up(self.weight, rows(index)))

    def scores(self, x: Tensor) -> Tensor:
        """Return the product of x with each entry's vector."""
        y = product(rows(x).flatten(1, 2), self.weight.mT)
        return rows(torch.unflatten(y, 1, rows(x).shape[1:3]))


class Norm(nn.Module):
    """Layer normalization, with a gain and perhaps a bias."""

    def __init__(self, features: int, bias: bool) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(1, features))
        self.bias = nn.Parameter(torch.zeros(1, features)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return rows(layer_norm(rows(x), self.gain, self.bias))


class RMSNorm(nn.Module):
    """Normalization by the root mean square, with a gain."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(1, features))

    def forward(self, x: Tensor) -> Tensor:
        return rows(rms_norm(rows(x), self.gain))


class ShortConvolution(Drawn):
    """A causal convolution of each feature alone: y_t = Σ_{lag < width} w_lag ⊙ x_{t-lag} + b.

    It starts near the identity, or else as torch's convolutions do.
    """

    def __init__(self, features: int, width: int, near_identity: bool, bias: bool = False) -> None:
        super().__init__()
        self.near_identity = near_identity
        self.weight = nn.Parameter(torch.zeros(1, width, features))
        self.bias = nn.Parameter(torch.zeros(1, features)) if bias else None

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        width = self.weight.shape[1]
        if self.near_identity:
            self.weight.normal_(0, std / width, generator=generator)
            self.weight[:, 0] += 1
        else:
            for weight in self.parameters():
                draw_as_torch(weight, width, generator)

    def forward(self, x: Tensor) -> Tensor:
        return rows(lagged_sum(rows(x), self.weight, self.bias))


class Orthogonal(Drawn):
    """The linear map y = W x, where W starts with orthonormal rows or columns."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1, outputs, inputs))

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        nn.init.orthogonal_(self.weight[0], generator=generator)

    def forward(self, x: Tensor) -> Tensor:
        return torch.unflatten(product(self.weight, x.flatten(2)), 2, x.shape[2:])


class Transition(Orthogonal):
    """The Λ of a recurrence. A learner's starts scaled down, so that its state starts stable."""

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        nn.init.orthogonal_(self.weight[0], gain=scale, generator=generator)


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
