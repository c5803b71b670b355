"""A diagonal state-space model whose eigenvalues depend on the token."""

import torch
from torch import Tensor

from models.architecture import Architecture
from models.layers import Linear
from models.mixer import Mixer

LOWEST = {"positive": 0.0, "signed": -1.0}


class Selective(Mixer):
    """A diagonal recurrence: h_t = λ_t ⊙ h_{t-1} + B x_t + b, from h_0 = 0.

    λ_t is an affine map of x_t about the middle of [0, 1] or [-1, 1], clipped to that range. A
    sigmoid would never reach the ends, and so would forget in time whatever it had learned to keep.
    """

    def __init__(self, inputs: int, arch: Architecture, *, eigenvalues: str) -> None:
        super().__init__(inputs, arch)
        self.A, self.B = Linear(inputs, arch.state_dim), Linear(inputs, arch.state_dim)
        self.lowest = LOWEST[eigenvalues]

    def forward(self, x: Tensor) -> Tensor:
        eigenvalues = (self.A(x) + (1 + self.lowest) / 2).clamp(self.lowest, 1).unbind(2)
        first, *later = self.B(x).unbind(2)
        h = [first]
        for lambda_t, Bx in zip(eigenvalues[1:], later, strict=True):
            h.append(torch.addcmul(Bx, lambda_t, h[-1]))
        return torch.stack(h, dim=2)
