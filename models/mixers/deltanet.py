"""DeltaNet, with the gate of Gated DeltaNet and the several steps of DeltaProduct."""

import torch
from torch import Tensor, nn

from models.architecture import Architecture
from models.kernels.activations import sigmoid, silu, softplus
from models.kernels.norms import with_length
from models.kernels.pointwise import pointwise
from models.layers import Linear, ShortConvolution, rows
from models.mixer import Mixer
from models.mixers.deltanet_kernel import delta_rule

HIGHEST_BETA = {"positive": 1.0, "signed": 2.0}  # A step's one moved eigenvalue is 1 - β.
OPEN_GATE = 5.0  # is added to the gate's logit, so that the state starts with a long memory


@pointwise
def _log_gate(logit: Tensor) -> Tensor:
    return -softplus(-(logit + OPEN_GATE))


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
        beta = self.split_heads(self.highest * sigmoid(self.beta(x)), 1)
        log_alpha = self.split_heads(_log_gate(self.gate(x)), 1) if self.gate else None
        q, k = with_length(q), with_length(k)
        q, k, v, beta = (z.transpose(2, 3) for z in (q, k, v, beta))
        o = delta_rule(q, k, v, beta, None if log_alpha is None else log_alpha.transpose(2, 3))
        return rows(with_length(o.transpose(2, 3), self.d**0.5).flatten(3))

    def split_heads(self, y: Tensor, d: int) -> Tensor:
        """Split features that run over steps, heads and d into (stack, batch, steps, heads, d)."""
        return torch.unflatten(rows(y), 3, (-1, self.heads, d)).flatten(2, 3)
