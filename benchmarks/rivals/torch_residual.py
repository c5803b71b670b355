"""Residual models as they are usually written: torch modules on (batch, time, features), fused
attention, and a loop over time for Mamba and DeltaNet. Their weights have our names.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.rivals.reference import Rows
from data.tokens.vocabulary import PAD

Settings = dict[str, Any]
unbiased, rms_norm = partial(nn.Linear, bias=False), partial(nn.RMSNorm, eps=1e-5)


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
    def __init__(self, features: int, width: int, bias: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(width, features))
        self.bias = nn.Parameter(torch.empty(features)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        (width, features), kernel = self.weight.shape, self.weight.flip(0).T[:, None]
        y = F.conv1d(x.mT, kernel, self.bias, padding=width - 1, groups=features)
        return y[..., : x.shape[1]].mT


class Mamba(nn.Module):
    def __init__(self, d: int, settings: Settings) -> None:
        super().__init__()
        N, self.size = settings["learner.channel_state"], 2 * d
        self.u, self.z = unbiased(d, 2 * d), unbiased(d, 2 * d)
        self.convolve = Convolution(2 * d, settings["learner.convolution"], bias=True)
        rank = math.ceil(d / 16)
        self.B, self.C, self.bottleneck = (unbiased(2 * d, size) for size in (N, N, rank))
        self.step = unbiased(rank, 2 * d)
        self.log_rate = nn.Parameter(torch.empty(N, 2 * d))
        self.D, self.step_bias = (nn.Parameter(torch.empty(2 * d)) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        u, A = F.silu(self.convolve(self.u(x))), -self.log_rate.exp()
        delta = F.softplus(self.step(self.bottleneck(u)) + self.step_bias)
        h, y = x.new_zeros(len(x), *A.shape), []
        series = (z.unbind(1) for z in (delta, delta * u, self.B(u), self.C(u)))
        for step, drive, B, C in zip(*series, strict=True):
            h = (step[:, None] * A).exp() * h + drive[:, None] * B[..., None]
            y.append((C[:, None] @ h).squeeze(1))
        return (torch.stack(y, 1) + self.D * u) * F.silu(self.z(x))


class DeltaNet(nn.Module):
    def __init__(self, d: int, settings: Settings) -> None:
        super().__init__()
        self.heads, self.size = settings["learner.heads"], 2 * d
        self.q, self.k, self.v = (
            nn.Sequential(
                unbiased(d, n), Convolution(n, settings["learner.convolution"]), nn.SiLU()
            )
            for n in (d, d, 2 * d)
        )
        self.beta, self.gate, self.z = (unbiased(d, n) for n in (self.heads, self.heads, 2 * d))
        names = "log_rate", "step_bias"
        self.log_decay = nn.ParameterDict({name: torch.empty(self.heads) for name in names})
        self.norm = rms_norm(2 * d // self.heads)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (f(x).unflatten(2, (self.heads, -1)) for f in (self.q, self.k, self.v))
        step = F.softplus(self.gate(x) + self.log_decay["step_bias"])
        gates = self.beta(x).sigmoid(), (-self.log_decay["log_rate"].exp() * step).exp()
        S, y = x.new_zeros(len(x), self.heads, q.shape[3], v.shape[3]), []
        series = (z.unbind(1) for z in (unit(q) * q.shape[3] ** -0.5, unit(k), v, *gates))
        for q_t, k_t, v_t, beta, alpha in zip(*series, strict=True):
            S = alpha[..., None, None] * S
            u = beta[..., None] * (v_t - (k_t[..., None] * S).sum(2))
            S = S + k_t[..., None] * u[:, :, None]
            y.append((q_t[..., None] * S).sum(2))
        return self.norm(torch.stack(y, 1)).flatten(2) * F.silu(self.z(x))


def unit(x: Tensor) -> Tensor:
    return x * ((x * x).sum(-1, keepdim=True) + 1e-6).rsqrt()


MIXERS = {"transformer": Attention, "mamba": Mamba, "deltanet": DeltaNet}


def norm(d: int, settings: Settings) -> nn.Module:
    return rms_norm(d) if "learner.form" in settings else nn.LayerNorm(d)


class FeedForward(nn.Module):
    def __init__(self, d: int, settings: Settings) -> None:
        super().__init__()
        self.norm = norm(d, settings)
        self.layers = nn.ModuleList([nn.Linear(d, 4 * d), nn.Linear(4 * d, d)])

    def forward(self, x: Tensor) -> Tensor:
        return self.layers[1](F.gelu(self.layers[0](self.norm(x))))


class Block(nn.Module):
    def __init__(self, d: int, settings: Settings) -> None:
        super().__init__()
        self.norm, self.mixer = norm(d, settings), MIXERS[settings["learner.family"]](d, settings)
        self.project = nn.Linear(self.mixer.size, d, bias="learner.form" not in settings)
        self.mlp = FeedForward(d, settings) if settings["learner.hidden_layers"] else None


class Model(nn.Module):
    def __init__(self, settings: Settings, weights: dict[str, Any], packed: bool) -> None:
        """Only a transformer can take `packed` rows."""
        super().__init__()
        self.packed = packed
        d, table = settings["learner.width"], settings.get("learner.max_positions")
        self.embedding = nn.Embedding(*weights["embedding.weight"].shape)
        self.table = nn.Embedding(table, d) if table else None
        self.blocks = nn.ModuleList(Block(d, settings) for _ in range(settings["learner.blocks"]))
        self.norm = norm(d, settings)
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
            x = x + block.mlp(x) if block.mlp else x
        logits = self.norm(x).flatten(0, 1) @ self.embedding.weight.T
        return F.cross_entropy(logits, rows.labels.flatten(), ignore_index=PAD)
