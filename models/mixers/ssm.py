"""The linear state-space model."""

from collections.abc import Callable

import torch
from torch import Tensor

from models.architecture import Architecture
from models.kernels.recurrence import elman, recur
from models.layers import Orthogonal, Transition
from models.mixer import Mixer
from models.styles import identity

SHRINK = 0.98  # per attempt, of a Λ that rounding made unstable


class LinearTransition(Transition):
    def before_rounding(self, nearest: Callable[[Tensor], Tensor]) -> None:
        """Shrink Λ until it rounds to a stable one, as a growing state would swamp the labels."""
        while torch.linalg.eigvals(nearest(self.weight)).abs().max() > 1:
            self.weight.mul_(SHRINK)


class StateSpace(Mixer):
    """A linear recurrence: h_t = Λ h_{t-1} + B x_t, from h_0 = 0."""

    def __init__(self, inputs: int, arch: Architecture) -> None:
        super().__init__(inputs, arch)
        self.Lambda = LinearTransition(arch.state_dim, arch.state_dim)
        self.B = Orthogonal(inputs, arch.state_dim)

    def forward(self, x: Tensor) -> Tensor:
        return recur(elman(identity), self.B(x), self.Lambda.weight)
