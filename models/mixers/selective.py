"""A diagonal state-space model whose eigenvalues depend on the token."""

import torch
from torch import Tensor

from models.architecture import Architecture
from models.kernels.activations import clamp
from models.kernels.recurrence import Cell, recur
from models.layers import Linear
from models.mixer import Mixer


def _cell(lowest: float) -> Cell:
    eigenvalue, middle = clamp(lowest, 1), (1 + lowest) / 2
    return Cell(lambda x, mixed, h: [eigenvalue(x[0] + middle) * h[0] + x[1]], gates=2)


CELLS = {"positive": _cell(0.0), "signed": _cell(-1.0)}


class Selective(Mixer):
    """A diagonal recurrence: h_t = λ_t ⊙ h_{t-1} + B x_t + b, from h_0 = 0.

    λ_t is an affine map of x_t about the middle of [0, 1] or [-1, 1], clipped to that range. A
    sigmoid would never reach the ends, and so would forget in time whatever it had learned to keep.
    """

    def __init__(self, inputs: int, arch: Architecture, *, eigenvalues: str) -> None:
        super().__init__(inputs, arch)
        self.A, self.B = Linear(inputs, arch.state_dim), Linear(inputs, arch.state_dim)
        self.eigenvalues = eigenvalues

    def forward(self, x: Tensor) -> Tensor:
        drive = torch.stack([self.A(x), self.B(x)], 2).flatten(1, 2)
        return recur(CELLS[self.eigenvalues], drive)
