"""Gated DeltaNet (Yang et al., 2024), with the several steps of DeltaProduct."""

from functools import partial

import torch
from torch import Generator, Tensor, nn

from models.architecture import Architecture
from models.kernels.activations import exp, sigmoid, silu, softplus
from models.kernels.norms import rms_norm, with_length
from models.kernels.pointwise import pointwise
from models.layers import Drawn, Linear, RMSNorm, ShortConvolution, rows
from models.mixer import Mixer
from models.mixers.deltanet_kernel import delta_rule
from models.mixers.mamba import draw_step_bias

HIGHEST_BETA = {"positive": 1.0, "signed": 2.0}  # A step's one moved eigenvalue is 1 - β.
VALUE_EXPANSION = 2  # the size of the published form's values, over that of its keys
LOWEST_RATE, HIGHEST_RATE = 1.0, 16.0  # A starts uniform between them, as in Mamba-2.
OPEN_GATE = 5.0  # is added to the logit of a sigmoid decay, so that it starts with a long memory


@pointwise
def _log_sigmoid_decay(logit: Tensor) -> Tensor:
    return -softplus(-(logit + OPEN_GATE))


@pointwise
def _log_decay(logit: Tensor, bias: Tensor, log_rate: Tensor) -> Tensor:
    return -(exp(log_rate) * softplus(logit + bias))


@pointwise
def _gated(o: Tensor, z: Tensor) -> Tensor:
    return o * silu(z)


class Decay(Drawn):
    """The logarithm of each head's decay, -A softplus(a + b), for the head's logit a."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.log_rate = nn.Parameter(torch.zeros(1, heads))  # A = exp of it
        self.step_bias = nn.Parameter(torch.zeros(1, heads))

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        self.log_rate.uniform_(LOWEST_RATE, HIGHEST_RATE, generator=generator).log_()
        draw_step_bias(self.step_bias, generator)

    def forward(self, logit: Tensor) -> Tensor:
        weights = (w[:, None, None] for w in (self.step_bias, self.log_rate))
        return rows(_log_decay(rows(logit), *weights))


class DeltaNet(Mixer):
    """A matrix state in each head, which the delta rule updates from S = 0.

    A token sets S ← α S, then `householder` times S ← (I - β k kᵀ) S + β k vᵀ. A head's output is
    Sᵀ q, over its root mean square. q, k and v are maps of x_t through a short convolution and
    SiLU, and are then scaled to a fixed length, except for v. Without the gate, α is 1.

    The published form has wider values and no biases, and multiplies its output by a gain and by
    SiLU of a map of x_t. The simplified form's α is a sigmoid.
    """

    def __init__(
        self,
        inputs: int,
        arch: Architecture,
        *,
        form: str,
        heads: int,
        householder: int,
        gated: bool,
        convolution: int,
        eigenvalues: str,
    ) -> None:
        super().__init__(inputs, arch)
        self.published = published = form == "published"
        self.size = values = arch.state_dim * (VALUE_EXPANSION if published else 1)
        linear = partial(Linear, inputs, by_rows=True, bias=not published)

        def features(size: int) -> nn.Sequential:
            convolved = [ShortConvolution(size, convolution, not published)] if convolution else []
            return nn.Sequential(linear(size), *convolved)

        self.q = features(arch.state_dim)
        self.k, self.v = features(householder * arch.state_dim), features(householder * values)
        self.beta = linear(householder * heads)
        self.gate = linear(heads) if gated else None
        self.log_decay = Decay(heads) if gated and published else _log_sigmoid_decay
        if published:
            self.z, self.norm = linear(values), RMSNorm(values // heads)
        self.heads, self.highest = heads, HIGHEST_BETA[eigenvalues]
        self.d, self.value_size = arch.state_dim // heads, values // heads

    def forward(self, x: Tensor) -> Tensor:
        q, k = (self.split_heads(silu(layer(x)), self.d) for layer in (self.q, self.k))
        v = self.split_heads(silu(self.v(x)), self.value_size)
        beta = self.split_heads(self.highest * sigmoid(self.beta(x)), 1)
        log_alpha = self.split_heads(self.log_decay(self.gate(x)), 1) if self.gate else None
        q, k = with_length(q, self.d**-0.5 if self.published else 1.0), with_length(k)
        q, k, v, beta = (z.transpose(2, 3) for z in (q, k, v, beta))
        o = delta_rule(q, k, v, beta, None if log_alpha is None else log_alpha.transpose(2, 3))
        o = o.transpose(2, 3)
        if self.published:
            return rows(_gated(rms_norm(o, self.norm.gain).flatten(3), rows(self.z(x))))
        return rows(with_length(o, self.d**0.5).flatten(3))

    def split_heads(self, y: Tensor, d: int) -> Tensor:
        """Split features that run over steps, heads and d into (stack, batch, steps, heads, d)."""
        return torch.unflatten(rows(y), 3, (-1, self.heads, d)).flatten(2, 3)
