"""The position schemes that act inside attention. Each overrides the step that it changes.

Those that add to a model's input are in models/backbones/positions.py.
"""

from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from models.layers import Drawn

BASE = 10_000.0  # the longest wavelength over the shortest, as in Vaswani et al.


class Sizes(NamedTuple):
    heads: int
    # Each of these is None in the schemes that have no use for it.
    window: int | None
    masked_heads: int | None


def time_steps(x: Tensor) -> Tensor:
    """Return the positions 0, 1, 2 and so on of (..., time, batch), as (time, 1)."""
    return torch.arange(x.shape[-2], device=x.device).unsqueeze(1)


def angles(count: int, t: Tensor) -> Tensor:
    """Return t / BASE^(i / count) as (..., count, time, batch), in float64 to stay exact."""
    i = torch.arange(count, device=t.device, dtype=torch.float64).view(-1, 1, 1)
    return BASE ** (-i / count) * t


class NoPositions(nn.Module):
    """Plain causal attention. Scores are (stack, heads, batch, t, j), and `lag` holds t - j."""

    def __init__(self, sizes: Sizes | None = None) -> None:
        super().__init__()

    def rotate(self, z: Tensor) -> Tensor:
        """Transform the queries or the keys, which are (stack, heads, d, time, batch)."""
        return z

    def shift_scores(self, s: Tensor, lag: Tensor) -> Tensor:
        return s

    def is_visible(self, lag: Tensor) -> Tensor:
        return lag >= 0


class Relative(NoPositions, Drawn):
    """A learned bias for each lag: s_tj gains b_{t-j}, and attention ends at t - j = window."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        assert sizes.window
        self.window = sizes.window
        self.b = nn.Parameter(torch.zeros(1, sizes.heads, sizes.window))

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        self.b.normal_(0, std * scale, generator=generator)

    def shift_scores(self, s: Tensor, lag: Tensor) -> Tensor:
        return s + self.b[:, :, None, lag.clamp(0, self.window - 1)]

    def is_visible(self, lag: Tensor) -> Tensor:
        return (lag >= 0) & (lag < self.window)


class Alibi(NoPositions):
    """Linear biases: in head h of H, counted from 1, s_tj gains -2^(-8h/H) (t - j)."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.heads = sizes.heads

    def shift_scores(self, s: Tensor, lag: Tensor) -> Tensor:
        h = torch.arange(1, self.heads + 1, device=s.device, dtype=s.dtype).view(-1, 1, 1, 1)
        return s - torch.exp2(-8 * h / self.heads) * lag


class HardAlibi(NoPositions):
    """Hard masks: head h, counted from 1, sees only the last h tokens if h ≤ M, and else all."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        assert sizes.masked_heads
        self.heads, self.M = sizes.heads, sizes.masked_heads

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
}
