"""Causal attention.

Heads split the state evenly. Long sequences are attended in runs of queries, so memory grows with
the length and not with its square.
"""

import torch
from torch import Tensor

from models.architecture import Architecture
from models.kernels.activations import sigmoid
from models.layers import Linear
from models.mixer import Mixer
from models.mixers.attention_kernels import dot_pairs, softmax, softmax_by_rows, weighted_sum
from models.mixers.positions import ATTENTION_SCHEMES, NoPositions, SchemeOptions, time_steps
from models.styles import Activation, identity

# Scores held at once for each member of the stack: 8 MB in float32.
MAX_SCORES = 2**21

SCORE_FUNCTIONS: dict[str, Activation] = {
    "sigmoid": sigmoid,
    "relu": torch.relu,
    "relu2": lambda s: torch.relu(s).square(),
    "linear": identity,
}


class Attention(Mixer):
    """An attention layer: h_t = Σ_{j≤t} a_tj v_j.

    The scores are s_tj = q_t·k_j / √d, and a = softmax_j s or a = g(s) / t. With a window,
    the sum is over the last so many tokens. With log scaling, q_t is multiplied by log t.
    """

    def __init__(
        self,
        inputs: int,
        arch: Architecture,
        *,
        attention: str,
        heads: int,
        window: int | None,
        masked_heads: int | None,
        slopes: str,
        log_scaling: bool,
    ) -> None:
        super().__init__(inputs, arch)
        self.by_rows = arch.backbone == "residual" and attention == "softmax"
        self.q, self.k, self.v = (Linear(inputs, arch.state_dim, self.by_rows) for _ in range(3))
        scheme = ATTENTION_SCHEMES.get(arch.positions, NoPositions)  # Others are the backbone's.
        self.positions = scheme(SchemeOptions(inputs, heads, window, masked_heads, slopes))
        self.kind, self.heads, self.window, self.log_scaling = attention, heads, window, log_scaling

    def forward(self, x: Tensor) -> Tensor:
        # (stack, heads, d, time, batch)
        q, k, v = (layer(x).unflatten(1, (self.heads, -1)) for layer in (self.q, self.k, self.v))
        q, k = self.positions.rotate(q), self.positions.rotate(k)
        if self.log_scaling:
            q = q * (time_steps(q) + 1).double().log().to(q.dtype)
        gates, (length, batch) = self.positions.log_gates(x), x.shape[2:]
        run = max(1, MAX_SCORES // (self.heads * length * batch))
        if run >= length:
            return self.attend(q, k, v, gates).flatten(1, 2)
        # Batch-major once, so that no run has to copy the keys and values before it.
        q, k, v = (z.transpose(2, 4).contiguous().transpose(2, 4) for z in (q, k, v))
        h = torch.empty_like(v)
        for start in range(0, length, run):
            now, past = slice(start, start + run), slice(start + run)
            h[..., now, :] = self.attend(q[..., now, :], k[..., past, :], v[..., past, :], gates)
        return h.flatten(1, 2)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, gates: Tensor | None) -> Tensor:
        """Attend with the queries of the last positions among the keys."""
        d, queries, keys = q.shape[2], q.shape[3], k.shape[3]
        j = torch.arange(1, keys + 1, device=q.device)
        t = j[keys - queries :, None]
        seen = self.positions.is_visible(t - j)
        if self.window:
            seen = seen & (t - j < self.window)

        def shifted(s: Tensor) -> Tensor:
            if gates is not None:
                sums = gates[:, :, :keys].mT.contiguous()
                s = s + (sums[..., keys - queries :, None] - sums[..., None, :])
            return self.positions.shift_scores(s, t - j)

        if self.by_rows:
            unseen = q.new_zeros(1, 1, 1, 1, 1).where(seen, -torch.inf)
            return softmax_by_rows(q, k, v, shifted(unseen))
        s = shifted(dot_pairs(q, k) * d**-0.5)  # (..., batch, t, j)
        if self.kind == "softmax":
            a = softmax(s + seen.to(s.dtype).log())
        else:
            a = SCORE_FUNCTIONS[self.kind](s) * (seen.to(s.dtype) / t)
        return weighted_sum(a, v)
