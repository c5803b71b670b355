"""The gated recurrent unit. Its gates are the same in both styles."""

from collections.abc import Sequence

from torch import Tensor

from models.architecture import Architecture
from models.kernels.activations import sigmoid, tanh
from models.kernels.recurrence import Cell, recur
from models.layers import Linear, Transition
from models.mixer import Mixer


def _step(Wx: Sequence[Tensor], Uh: Sequence[Tensor], states: Sequence[Tensor]) -> list[Tensor]:
    r, z = sigmoid(Wx[0] + Uh[0]), sigmoid(Wx[1] + Uh[1])
    n = tanh(Wx[2] + r * Uh[2])
    return [n + z * (states[0] - n)]


CELL = Cell(_step, gates=3)


class GatedRecurrent(Mixer):
    """A GRU: h_t = z ⊙ h_{t-1} + (1 - z) ⊙ tanh(W_n x_t + r ⊙ U_n h_{t-1}), from h_0 = 0.

    r = σ(W_r x_t + U_r h_{t-1}), and z likewise. W and U hold each unit's r, z and n in turn.
    """

    def __init__(self, inputs: int, arch: Architecture) -> None:
        super().__init__(inputs, arch)
        self.W = Linear(inputs, 3 * arch.state_dim)
        self.U = Transition(arch.state_dim, 3 * arch.state_dim)

    def forward(self, x: Tensor) -> Tensor:
        return recur(CELL, self.W(x), self.U.weight)
