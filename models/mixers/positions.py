"""The position schemes that act inside attention. Each overrides the step that it changes.

Those that add to a model's input are in models/backbones/positions.py.
"""

from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from models.kernels.activations import softplus
from models.kernels.recurrence import prefix_sum
from models.layers import Drawn, Linear

BASE = 10_000.0  # the longest wavelength over the shortest, as in Vaswani et al.


class SchemeOptions(NamedTuple):
    inputs: int
    heads: int
    window: int | None
    masked_heads: int | None  # only with hard masks
    slopes: str


def time_steps(x: Tensor) -> Tensor:
    """Return the positions 0, 1, 2 and so on of (..., time, batch), as (time, 1)."""
    return torch.arange(x.shape[-2], device=x.device).unsqueeze(1)


def angles(count: int, t: Tensor) -> Tensor:
    """Return t / BASE^(i / count) as (..., count, time, batch), in float64 to stay exact."""
    i = torch.arange(count, device=t.device, dtype=torch.float64).view(-1, 1, 1)
    return BASE ** (-i / count) * t


class NoPositions(nn.Module):
    """Plain causal attention. Scores are (stack, heads, batch, t, j), and `lag` holds t - j."""

    def __init__(self, options: SchemeOptions | None = None) -> None:
        super().__init__()

    def rotate(self, z: Tensor) -> Tensor:
        """Transform the queries or the keys, which are (stack, heads, d, time, batch)."""
        return z

    def log_gates(self, x: Tensor) -> Tensor | None:
        """Return the running sums of any gates' logarithms, as (stack, heads, time, batch)."""
        return None

    def shift_scores(self, s: Tensor, lag: Tensor) -> Tensor:
        return s

    def is_visible(self, lag: Tensor) -> Tensor:
        return lag >= 0


class Relative(NoPositions, Drawn):
    """A learned bias for each lag within the window: s_tj gains b_{t-j}."""

    def __init__(self, options: SchemeOptions) -> None:
        super().__init__()
        assert options.window
        self.window = options.window
        self.b = nn.Parameter(torch.zeros(1, options.heads, options.window))

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        self.b.normal_(0, std * scale, generator=generator)

    def shift_scores(self, s: Tensor, lag: Tensor) -> Tensor:
        return s + self.b[:, :, None, lag.clamp(0, self.window - 1)]


class Alibi(NoPositions):
    """Linear biases (Press et al.): in head h, counted from 1, s_tj gains -m_h (t - j).

    The first n heads have m_h = 2^(-8h/n). With geometric slopes, that is all heads. With
    interleaved ones, n is a power of two, and the other heads' slopes lie between the first ones'.
    """

    def __init__(self, options: SchemeOptions) -> None:
        super().__init__()
        self.heads = heads = options.heads
        self.n = heads if options.slopes == "geometric" else 2 ** (heads.bit_length() - 1)

    def shift_scores(self, s: Tensor, lag: Tensor) -> Tensor:
        h = torch.arange(1, self.heads + 1, device=s.device, dtype=s.dtype).view(-1, 1, 1, 1)
        if self.n < self.heads:
            h = h.where(h <= self.n, h - self.n - 0.5)
        return s - torch.exp2(-8 * h / self.n) * lag


class Forgetting(NoPositions):
    """Forget gates (Lin et al.): s_tj gains Σ_{j<i≤t} log f_i, with f_i = σ(w·x_i + b) by head."""

    def __init__(self, options: SchemeOptions) -> None:
        super().__init__()
        self.gate = Linear(options.inputs, options.heads)

    def log_gates(self, x: Tensor) -> Tensor:
        return prefix_sum(-softplus(-self.gate(x)))


class HardAlibi(NoPositions):
    """Hard masks: head h, counted from 1, sees only the last h tokens if h ≤ M, and else all."""

    def __init__(self, options: SchemeOptions) -> None:
        super().__init__()
        assert options.masked_heads
        self.heads, self.M = options.heads, options.masked_heads

    def is_visible(self, lag: Tensor) -> Tensor:
        h = torch.arange(1, self.heads + 1, device=lag.device).view(-1, 1, 1, 1)
        return (lag >= 0) & ((lag < h) | (h > self.M))


class Rotary(NoPositions):
    """RoPE: coordinates i and i + d/2 of each query and key turn by an angle that grows with t."""

    def rotate(self, z: Tensor) -> Tensor:
        u, w = z.chunk(2, dim=2)
        theta = angles(u.shape[2], time_steps(z))
        cos, sin = theta.cos().to(z.dtype), theta.sin().to(z.dtype)
        return torch.cat([u * cos - w * sin, u * sin + w * cos], dim=2)


ATTENTION_SCHEMES: dict[str, type[NoPositions]] = {
    "none": NoPositions,
    "relative": Relative,
    "rotary": Rotary,
    "alibi": Alibi,
    "hard_alibi": HardAlibi,
    "forgetting": Forgetting,
}
