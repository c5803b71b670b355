"""The LSTM. Its gates are the same in both styles."""

from collections.abc import Sequence

from torch import Tensor

from models.architecture import Architecture
from models.kernels.activations import sigmoid, tanh
from models.kernels.recurrence import Cell, recur
from models.layers import Linear, Transition
from models.mixer import Mixer


def _step(Wx: Sequence[Tensor], Uh: Sequence[Tensor], states: Sequence[Tensor]) -> list[Tensor]:
    i, f, o, g = (a + b for a, b in zip(Wx, Uh, strict=True))
    c = sigmoid(f) * states[1] + sigmoid(i) * tanh(g)
    return [sigmoid(o) * tanh(c), c]


CELL = Cell(_step, gates=4, states=2)


class LongShortTerm(Mixer):
    """An LSTM: c_t = f ⊙ c_{t-1} + i ⊙ tanh g and h_t = o ⊙ tanh c_t, from c_0 = h_0 = 0.

    W x_t + b + U h_{t-1} gives each unit's i, f, o and g in turn; the first three pass a sigmoid.
    """

    def __init__(self, inputs: int, arch: Architecture) -> None:
        super().__init__(inputs, arch)
        self.W = Linear(inputs, 4 * arch.state_dim)
        self.U = Transition(arch.state_dim, 4 * arch.state_dim)

    def forward(self, x: Tensor) -> Tensor:
        return recur(CELL, self.W(x), self.U.weight)
