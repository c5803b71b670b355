"""The deep set. It sums over the prefix, as the paper's equation does and its code does not."""

from torch import Tensor

from models.architecture import Architecture
from models.kernels.recurrence import prefix_sum
from models.layers import MLP
from models.mixer import Mixer


class DeepSet(Mixer):
    """A sum over the prefix: h_t = Σ_{j≤t} φ(x_j)."""

    paper_std = 0.4

    def __init__(self, inputs: int, arch: Architecture, *, encoder_layers: int) -> None:
        super().__init__(inputs, arch)
        self.phi = MLP(inputs, arch.state_dim, arch.width, encoder_layers, self.style)

    def forward(self, x: Tensor) -> Tensor:
        return prefix_sum(self.phi(x))
