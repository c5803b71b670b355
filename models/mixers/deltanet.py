"""DeltaNet, with the gate of Gated DeltaNet and the several steps of DeltaProduct."""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from models.architecture import Architecture
from models.invariant import sigmoid, silu
from models.layers import Linear, ShortConvolution, rows
from models.mixer import Mixer
from models.mixers.deltanet_kernel import delta_rule

HIGHEST_BETA = {"positive": 1.0, "signed": 2.0}  # A step's one moved eigenvalue is 1 - β.
OPEN_GATE = 5.0  # is added to the gate's logit, so that the state starts with a long memory
EPSILON = 1e-6  # under the root of each norm


class DeltaNet(Mixer):
    """A matrix state in each head, which the delta rule updates from S = 0.

    A token sets S ← α S, then `householder` times S ← (I - β k kᵀ) S + β k vᵀ. A head's output is
    Sᵀ q, over its root mean square. q, k and v are maps of x_t through a short convolution and
    SiLU, and q and k have unit length. Without the gate, α is 1.
    """

    def __init__(
        self,
        inputs: int,
        arch: Architecture,
        *,
        heads: int,
        householder: int,
        gated: bool,
        convolution: int,
        eigenvalues: str,
    ) -> None:
        super().__init__(inputs, arch)

        def features(size: int) -> nn.Sequential:
            convolved = [ShortConvolution(size, convolution)] if convolution else []
            return nn.Sequential(Linear(inputs, size, by_rows=True), *convolved)

        self.q = features(self.size)
        self.k, self.v = features(householder * self.size), features(householder * self.size)
        self.beta = Linear(inputs, householder * heads, by_rows=True)
        self.gate = Linear(inputs, heads, by_rows=True) if gated else None
        self.heads, self.d, self.highest = heads, self.size // heads, HIGHEST_BETA[eigenvalues]

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (self.split_heads(silu(layer(x)), self.d) for layer in (self.q, self.k, self.v))
        beta = self.highest * sigmoid(self.split_heads(self.beta(x), 1))
        log_alpha = logsigmoid(self.split_heads(self.gate(x), 1) + OPEN_GATE) if self.gate else None
        o = _normalize(delta_rule(_normalize(q), _normalize(k), v, beta, log_alpha)) * self.d**0.5
        return rows(o.transpose(2, 3).flatten(3))

    def split_heads(self, y: Tensor, d: int) -> Tensor:
        """Split features that run over steps, heads and d into (stack, batch, heads, steps, d)."""
        split = torch.unflatten(rows(y), 3, (-1, self.heads, d))
        return split.flatten(2, 3).transpose(2, 3).contiguous()


def _normalize(x: Tensor) -> Tensor:
    return x * ((x * x).sum(-1, keepdim=True) + EPSILON).rsqrt()
