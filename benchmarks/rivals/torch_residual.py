"""Residual models as they are usually written: torch modules on (batch, time, features), fused
attention, and a loop over time for Mamba and DeltaNet. Their weights have our names.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.rivals.reference import Rows
from data.tokens.vocabulary import PAD

Settings = dict[str, Any]


class Attention(nn.Module):
    def __init__(self, d: int, settings: Settings) -> None:
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(d, d) for _ in range(3))
        self.heads, self.size = settings["learner.heads"], d

    def forward(self, x: Tensor, seen: Tensor | None = None) -> Tensor:
        """Attend. `seen` is (batch, 1, time, time), and is needed where rows are packed."""
        layers = self.q, self.k, self.v
        q, k, v = (f(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for f in layers)
        h = F.scaled_dot_product_attention(q, k, v, seen, is_causal=seen is None)
        return h.transpose(1, 2).flatten(2)


class Convolution(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(width, features))

    def forward(self, x: Tensor) -> Tensor:
        (width, features), kernel = self.weight.shape, self.weight.flip(0).T[:, None]
        return F.conv1d(x.mT, kernel, padding=width - 1, groups=features)[..., : x.shape[1]].mT


class Mamba(nn.Module):
    def __init__(self, d: int, settings: Settings) -> None:
        super().__init__()
        N, self.size = settings["learner.channel_state"], 2 * d
        self.u, self.z = nn.Linear(d, 2 * d), nn.Linear(d, 2 * d)
        self.convolve = Convolution(2 * d, settings["learner.convolution"])
        self.B, self.C, self.step = (nn.Linear(2 * d, size) for size in (N, N, 2 * d))
        self.log_rate = nn.Parameter(torch.empty(N, 2 * d))
        self.D, self.step_bias = (nn.Parameter(torch.empty(2 * d)) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        u, A = F.silu(self.convolve(self.u(x))), -self.log_rate.exp()
        delta = F.softplus(self.step(u) + self.step_bias)
        h, y = x.new_zeros(len(x), *A.shape), []
        series = (z.unbind(1) for z in (delta, delta * u, self.B(u), self.C(u)))
        for step, drive, B, C in zip(*series, strict=True):
            h = (step[:, None] * A).exp() * h + drive[:, None] * B[..., None]
            y.append((C[:, None] @ h).squeeze(1))
        return (torch.stack(y, 1) + self.D * u) * F.silu(self.z(x))


class DeltaNet(nn.Module):
    def __init__(self, d: int, settings: Settings) -> None:
        super().__init__()
        self.heads, self.size, width = settings["learner.heads"], d, settings["learner.convolution"]
        self.q, self.k, self.v = (
            nn.Sequential(nn.Linear(d, d), Convolution(d, width), nn.SiLU()) for _ in range(3)
        )
        self.beta, self.gate = nn.Linear(d, self.heads), nn.Linear(d, self.heads)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (f(x).unflatten(2, (self.heads, -1)) for f in (self.q, self.k, self.v))
        gates = 2 * self.beta(x).sigmoid(), (self.gate(x) + 5).sigmoid()
        S, y = x.new_zeros(len(x), self.heads, q.shape[3], q.shape[3]), []
        series = (z.unbind(1) for z in (unit(q), unit(k), v, *gates))
        for q_t, k_t, v_t, beta, alpha in zip(*series, strict=True):
            S = alpha[..., None, None] * S
            u = beta[..., None] * (v_t - (k_t[..., None] * S).sum(2))
            S = S + k_t[..., None] * u[:, :, None]
            y.append((q_t[..., None] * S).sum(2))
        return unit(torch.stack(y, 1)).flatten(2) * q.shape[3] ** 0.5


def unit(x: Tensor) -> Tensor:
    return x * ((x * x).sum(-1, keepdim=True) + 1e-6).rsqrt()


MIXERS = {"transformer": Attention, "mamba": Mamba, "deltanet": DeltaNet}


class FeedForward(nn.Module):
    def __init__(self, d: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(d)
        self.layers = nn.ModuleList([nn.Linear(d, 4 * d), nn.Linear(4 * d, d)])

    def forward(self, x: Tensor) -> Tensor:
        return self.layers[1](F.gelu(self.layers[0](self.norm(x))))


class Block(nn.Module):
    def __init__(self, d: int, settings: Settings) -> None:
        super().__init__()
        self.norm, self.mixer = nn.LayerNorm(d), MIXERS[settings["learner.family"]](d, settings)
        self.project, self.mlp = nn.Linear(self.mixer.size, d), FeedForward(d)


class Model(nn.Module):
    def __init__(self, settings: Settings, weights: dict[str, Any], packed: bool) -> None:
        """Only a transformer can take `packed` rows."""
        super().__init__()
        self.packed = packed
        d, table = settings["learner.width"], settings.get("learner.max_positions")
        self.embedding = nn.Embedding(*weights["embedding.weight"].shape)
        self.table = nn.Embedding(table, d) if table else None
        self.blocks = nn.ModuleList(Block(d, settings) for _ in range(settings["learner.blocks"]))
        self.norm = nn.LayerNorm(d)
        names = (
            name.removeprefix("blocks.0.mixer.positions.").replace(".gain", ".weight")
            for name in weights
        )
        self.load_state_dict(dict(zip(names, map(torch.tensor, weights.values()), strict=True)))

    def forward(self, rows: Rows) -> Tensor:
        """Return the loss. The last MLP and the head run only where there is a label."""
        x, masks = self.embedding(rows.tokens), []
        if self.table is not None:
            x = x + self.table(rows.positions)
        if self.packed:
            t = torch.arange(x.shape[1])
            masks = [(t[:, None] >= t) & (t[:, None] - t <= rows.ages[:, None, :, None])]
        for block in self.blocks:
            x = x + block.project(block.mixer(block.norm(x), *masks))
            if block is self.blocks[-1]:
                x = x.gather(1, rows.scored[..., None].expand(-1, -1, x.shape[2]))
            x = x + block.mlp(x)
        logits = self.norm(x).flatten(0, 1) @ self.embedding.weight.T
        return F.cross_entropy(logits, rows.labels.flatten(), ignore_index=PAD)
