"""Mamba (Gu and Dao, 2023). The backbone projects its output back."""

import math
from functools import partial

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
INPUTS_PER_RANK = 16  # of the bottleneck before Δ


def draw_step_bias(bias: Tensor, generator: Generator) -> None:
    """Draw the b of Δ = softplus(... + b)."""
    ends = math.log(SHORTEST_STEP), math.log(LONGEST_STEP)
    bias.uniform_(*ends, generator=generator).exp_().expm1_().log_()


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

    In the published form, Δ passes a bottleneck, and only the convolution and Δ have biases.
    """

    def __init__(
        self,
        inputs: int,
        arch: Architecture,
        *,
        form: str,
        channel_state: int,
        convolution: int,
        eigenvalues: str,
        mamba_mlp: bool,
    ) -> None:
        super().__init__(inputs, arch)
        self.size = channels = EXPANSION * arch.state_dim
        self.published, self.has_mlp = (published := form == "published"), mamba_mlp
        linear = partial(Linear, by_rows=True, bias=not published)
        rank = math.ceil(inputs / INPUTS_PER_RANK) if published else channels
        convolve = ShortConvolution(channels, convolution, not published, published and arch.biases)
        self.u, self.z = linear(inputs, channels), linear(inputs, channels)
        self.convolve = convolve if convolution else nn.Identity()
        self.B, self.C = linear(channels, channel_state), linear(channels, channel_state)
        self.bottleneck = linear(channels, rank) if published else nn.Identity()
        self.step = linear(rank, channels)
        self.step_bias = nn.Parameter(torch.zeros(1, channels))
        rates = torch.arange(1.0, channel_state + 1).view(1, -1, 1)
        self.log_rate = nn.Parameter(rates.log().repeat(1, 1, channels))  # A = -exp of it
        self.D = nn.Parameter(torch.ones(1, channels))
        self.signed = eigenvalues == "signed"

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        draw_step_bias(self.step_bias, generator)

    def forward(self, x: Tensor) -> Tensor:
        u = silu(self.convolve(self.u(x)))
        z, B, C, step = map(rows, (self.z(x), self.B(u), self.C(u), self.step(self.bottleneck(u))))
        u, delta = rows(u), _step_size(step, self.step_bias[:, None, None])
        y = selective_scan(delta, -exp(self.log_rate), u, B, C, self.signed)
        return rows(_gated(y, self.D[:, None, None], u, z))
