"""Mamba (Gu and Dao, 2023). The backbone projects its output back."""

import math

import torch
from torch import Generator, Tensor, nn

from models.architecture import Architecture
from models.kernels.activations import exp, silu, softplus
from models.kernels.pointwise import pointwise
from models.layers import Drawn, Linear, ShortConvolution, rows
from models.mixer import Mixer
from models.mixers.mamba_kernel import selective_scan

EXPANSION = 2  # channels for each unit of `state_dim`
SHORTEST_STEP, LONGEST_STEP = 0.001, 0.1  # Δ starts log-uniform between them


@pointwise
def _step_size(step: Tensor, bias: Tensor) -> Tensor:
    return softplus(step + bias)


@pointwise
def _gated(y: Tensor, D: Tensor, u: Tensor, z: Tensor) -> Tensor:
    return (y + D * u) * silu(z)


class Mamba(Mixer, Drawn):
    """A selective state space in each channel, with a gated output.

    In channel c, h ← s ⊙ h + Δ_c u_c B with s = exp(Δ_c A_c), and y_c = C·h + D_c u_c. u and z are
    maps of x_t, and B, C and Δ are maps of u_t. The output is y ⊙ SiLU(z). With signed eigenvalues,
    2s - 1 takes the place of s.
    """

    def __init__(
        self,
        inputs: int,
        arch: Architecture,
        *,
        channel_state: int,
        convolution: int,
        eigenvalues: str,
    ) -> None:
        super().__init__(inputs, arch)
        self.size = channels = EXPANSION * arch.state_dim
        self.u, self.z = (Linear(inputs, channels, by_rows=True) for _ in range(2))
        self.convolve = ShortConvolution(channels, convolution) if convolution else nn.Identity()
        self.B, self.C = (Linear(channels, channel_state, by_rows=True) for _ in range(2))
        self.step = Linear(channels, channels, by_rows=True)
        self.step_bias = nn.Parameter(torch.zeros(1, channels))
        rates = torch.arange(1.0, channel_state + 1).view(1, -1, 1)
        self.log_rate = nn.Parameter(rates.log().repeat(1, 1, channels))  # A = -exp of it
        self.D = nn.Parameter(torch.ones(1, channels))
        self.signed = eigenvalues == "signed"

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        ends = math.log(SHORTEST_STEP), math.log(LONGEST_STEP)
        self.step_bias.uniform_(*ends, generator=generator).exp_().expm1_().log_()

    def forward(self, x: Tensor) -> Tensor:
        u = silu(self.convolve(self.u(x)))
        z, B, C, step = map(rows, (self.z(x), self.B(u), self.C(u), self.step(u)))
        u, delta = rows(u), _step_size(step, self.step_bias[:, None, None])
        y = selective_scan(delta, -exp(self.log_rate), u, B, C, self.signed)
        return rows(_gated(y, self.D[:, None, None], u, z))
