"""The gated recurrent unit. Its gates are the same in both styles."""

import torch
from torch import Tensor

from models.architecture import Architecture
from models.invariant import sigmoid
from models.kernels import tanh
from models.layers import Linear, Transition
from models.mixer import Mixer


class GatedRecurrent(Mixer):
    """A GRU: h_t = z ⊙ h_{t-1} + (1 - z) ⊙ tanh(W_n x_t + r ⊙ U_n h_{t-1}), from h_0 = 0.

    r = σ(W_r x_t + U_r h_{t-1}), and z likewise. W and U hold each unit's r, z and n in turn.
    """

    def __init__(self, inputs: int, arch: Architecture) -> None:
        super().__init__(inputs, arch)
        self.W = Linear(inputs, 3 * arch.state_dim)
        self.U = Transition(arch.state_dim, 3 * arch.state_dim)

    def forward(self, x: Tensor) -> Tensor:
        h = [x.new_zeros(len(x), self.size, x.shape[3])]
        for Wx in self.W(x).unbind(2):
            (Wr, Wz, Wn), (Ur, Uz, Un) = (
                torch.unflatten(y, 1, (-1, 3)).unbind(2) for y in (Wx, self.U(h[-1]))
            )
            r, z = sigmoid(Wr + Ur), sigmoid(Wz + Uz)
            h.append(torch.lerp(tanh(torch.addcmul(Wn, r, Un)), h[-1], z))
        return torch.stack(h[1:], dim=2)
