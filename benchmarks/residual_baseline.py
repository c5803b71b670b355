"""Residual models as they are usually written: eager torch modules on (batch, time, features),
fused attention, a loop over time for Mamba and DeltaNet, and a library's SOAP.

A batch is padded to its longest example. To be fair to the baseline, its batches are made in
advance, and it has no Lightning around it.
"""

from collections.abc import Callable
from typing import Any

import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn
from torch.nn import functional as F

Settings = dict[str, Any]


class Attention(nn.Module):
    def __init__(self, d: int, settings: Settings) -> None:
        super().__init__()
        self.q, self.k, self.v, self.out = (nn.Linear(d, d) for _ in range(4))
        self.heads = settings["learner.heads"]

    def forward(self, x: Tensor) -> Tensor:
        layers = self.q, self.k, self.v
        q, k, v = (f(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for f in layers)
        h = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(h.transpose(1, 2).flatten(2))


class Convolved(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.convolve = nn.Conv1d(outputs, outputs, 4, padding=3, groups=outputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(self.convolve(self.linear(x).mT)[..., : x.shape[1]].mT)


class Mamba(nn.Module):
    def __init__(self, d: int, settings: Settings) -> None:
        super().__init__()
        N = settings["learner.channel_state"]
        self.u, self.z, self.out = Convolved(d, 2 * d), nn.Linear(d, 2 * d), nn.Linear(2 * d, d)
        self.B, self.C, self.step = (nn.Linear(2 * d, size) for size in (N, N, 2 * d))
        self.log_rate = nn.Parameter(torch.arange(1.0, N + 1).log().repeat(2 * d, 1))
        self.D = nn.Parameter(torch.ones(2 * d))
        self.step_bias = nn.Parameter(torch.full((2 * d,), -4.6))

    def forward(self, x: Tensor) -> Tensor:
        u, A = self.u(x), -self.log_rate.exp()
        delta = F.softplus(self.step(u) + self.step_bias)
        h, y = x.new_zeros(len(x), *A.shape), []
        series = (z.unbind(1) for z in (delta, delta * u, self.B(u), self.C(u)))
        for step, drive, B, C in zip(*series, strict=True):
            h = (step[..., None] * A).exp() * h + drive[..., None] * B[:, None]
            y.append((h @ C[..., None]).squeeze(2))
        return self.out((torch.stack(y, 1) + self.D * u) * F.silu(self.z(x)))


class DeltaNet(nn.Module):
    def __init__(self, d: int, settings: Settings) -> None:
        super().__init__()
        self.heads = settings["learner.heads"]
        self.q, self.k, self.v = (Convolved(d, d) for _ in range(3))
        self.beta, self.gate = nn.Linear(d, self.heads), nn.Linear(d, self.heads)
        self.out = nn.Linear(d, d)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (f(x).unflatten(2, (self.heads, -1)) for f in (self.q, self.k, self.v))
        q, k = F.normalize(q, dim=3), F.normalize(k, dim=3)
        gates = 2 * self.beta(x).sigmoid(), (self.gate(x) + 5).sigmoid()
        S, y = x.new_zeros(len(x), self.heads, q.shape[3], q.shape[3]), []
        series = (z.unbind(1) for z in (q, k, v, *gates))
        for q_t, k_t, v_t, beta, alpha in zip(*series, strict=True):
            S = alpha[..., None, None] * S
            u = beta[..., None] * (v_t - (k_t[..., None] * S).sum(2))
            S = S + k_t[..., None] * u[:, :, None]
            y.append((q_t[..., None] * S).sum(2))
        return self.out(F.rms_norm(torch.stack(y, 1), [q.shape[3]]).flatten(2))


MIXERS = {"transformer": Attention, "mamba": Mamba, "deltanet": DeltaNet}


class Model(nn.Module):
    def __init__(self, settings: Settings, vocabulary: int) -> None:
        super().__init__()
        d, table = settings["learner.width"], settings.get("learner.max_positions")
        self.embedding = nn.Embedding(vocabulary, d)
        self.positions = nn.Embedding(table, d) if table else None
        self.branches, self.norm = nn.ModuleList(), nn.LayerNorm(d)
        for _ in range(settings["learner.blocks"]):
            mixer = MIXERS[settings["learner.family"]](d, settings)
            mlp = nn.Sequential(nn.Linear(d, 4 * d), nn.GELU(), nn.Linear(4 * d, d))
            self.branches.extend(nn.Sequential(nn.LayerNorm(d), f) for f in (mixer, mlp))
        for embedding in filter(None, (self.embedding, self.positions)):
            nn.init.normal_(embedding.weight, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        x, (count, length) = self.embedding(tokens), tokens.shape
        if self.positions:
            offset = torch.randint(self.positions.num_embeddings - length + 1, (count, 1))
            x = x + self.positions(offset + torch.arange(length))
        for branch in self.branches:
            x = x + branch(x)
        return self.norm(x) @ self.embedding.weight.T


def stepper(model: Model, settings: Settings) -> Callable[[Tensor, Tensor], None]:
    """Return a function that takes a step on tokens and labels. A label of 0 is not scored."""
    soap = SOAP(
        model.parameters(),
        settings["train.lr"],
        betas=(settings["train.beta1"], settings["train.beta2"]),
        weight_decay=settings["train.weight_decay"],
        precondition_frequency=20,
        max_precondition_dim=256,
        eps=1e-12,
    )

    def step(tokens: Tensor, labels: Tensor) -> None:
        soap.zero_grad()
        F.cross_entropy(model(tokens).flatten(0, 1), labels.flatten(), ignore_index=0).backward()
        nn.utils.clip_grad_norm_(model.parameters(), settings["train.clip_norm"])
        soap.step()

    return step
