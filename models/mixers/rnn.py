"""The plain recurrent network."""

from torch import Tensor

from models.architecture import Architecture
from models.kernels.recurrence import elman, recur
from models.layers import Orthogonal, Transition
from models.mixer import Mixer


class Recurrent(Mixer):
    """An Elman network: h_t = σ(Λ h_{t-1} + B x_t), from h_0 = 0."""

    def __init__(self, inputs: int, arch: Architecture) -> None:
        super().__init__(inputs, arch)
        self.Lambda = Transition(arch.state_dim, arch.state_dim)
        self.B = Orthogonal(inputs, arch.state_dim)

    def forward(self, x: Tensor) -> Tensor:
        return recur(elman(self.style.sigma), self.B(x), self.Lambda.weight)
