"""The LSTM. Its gates are the same in both styles."""

import torch
from torch import Tensor

from models.architecture import Architecture
from models.invariant import sigmoid
from models.kernels import tanh
from models.layers import Linear, Transition
from models.mixer import Mixer


class LongShortTerm(Mixer):
    """An LSTM: c_t = f ⊙ c_{t-1} + i ⊙ tanh g and h_t = o ⊙ tanh c_t, from c_0 = h_0 = 0.

    W x_t + b + U h_{t-1} gives each unit's i, f, o and g in turn; the first three pass a sigmoid.
    """

    def __init__(self, inputs: int, arch: Architecture) -> None:
        super().__init__(inputs, arch)
        self.W = Linear(inputs, 4 * arch.state_dim)
        self.U = Transition(arch.state_dim, 4 * arch.state_dim)

    def forward(self, x: Tensor) -> Tensor:
        h, c = list[Tensor](), x.new_zeros(())
        for Wx in self.W(x).unbind(2):
            z = torch.unflatten(self.U.step(h[-1], Wx) if h else Wx, 1, (-1, 4))
            i, f, o, g = z.unbind(2)
            c = torch.addcmul(sigmoid(f) * c, sigmoid(i), tanh(g))
            h.append(sigmoid(o) * tanh(c))
        return torch.stack(h, dim=2)
