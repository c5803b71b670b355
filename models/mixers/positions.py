"""How attention learns where a token stands. Each scheme overrides the step that it changes."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from models.layers import Drawn, Orthogonal

BASE = 10_000.0  # the longest wavelength over the shortest, as in Vaswani et al.
SINUSOIDS = 8  # frequencies of the absolute encoding


class Sizes(NamedTuple):
    inputs: int
    heads: int
    window: int | None  # of the schemes that have one


def angles(count: int, like: Tensor) -> Tensor:
    """(count, time, 1): (t - 1) / BASE^(i / count), in float64 to stay exact at long lengths."""
    i = torch.arange(count, device=like.device, dtype=torch.float64)
    t = torch.arange(like.shape[-2], device=like.device, dtype=torch.float64)
    return torch.outer(BASE ** (-i / count), t).unsqueeze(-1)


class NoPositions(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()

    def mark_tokens(self, x: Tensor) -> Tensor:
        return x

    def turn(self, z: Tensor) -> Tensor:
        """Applied to queries and to keys, (stack, heads, d, time, batch)."""
        return z

    def shift_scores(self, s: Tensor, lag: Tensor) -> Tensor:
        return s

    def sees(self, lag: Tensor) -> Tensor:
        return lag >= 0


class Relative(NoPositions, Drawn):
    """s_tj gains b_{t-j}, and attention is zero from t - j = window on."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        assert sizes.window
        self.window = sizes.window
        self.b = nn.Parameter(torch.zeros(1, sizes.heads, sizes.window))

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        self.b.normal_(0, std * scale, generator=generator)

    def shift_scores(self, s: Tensor, lag: Tensor) -> Tensor:
        return s + self.b[:, :, None, lag.clamp(0, self.window - 1)]

    def sees(self, lag: Tensor) -> Tensor:
        return (lag >= 0) & (lag < self.window)


class Absolute(NoPositions):
    """x_t gains P p_t, where p_t holds sinusoids of t, divided by its norm."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.P = Orthogonal(2 * SINUSOIDS, sizes.inputs)

    def mark_tokens(self, x: Tensor) -> Tensor:
        theta = angles(SINUSOIDS, x)
        p = torch.cat([theta.sin(), theta.cos()]).to(x.dtype) / SINUSOIDS**0.5
        marks: Tensor = self.P(p.expand(len(x), -1, -1, -1))
        return x + marks


class Rotary(NoPositions):
    """Coordinates i and i + d/2 of each query and key turn by an angle that grows with t."""

    def turn(self, z: Tensor) -> Tensor:
        u, w = z.chunk(2, dim=2)
        theta = angles(u.shape[2], z)
        cos, sin = theta.cos().to(z.dtype), theta.sin().to(z.dtype)
        return torch.cat([u * cos - w * sin, u * sin + w * cos], dim=2)


POSITIONS: dict[str, type[NoPositions]] = {
    "none": NoPositions,
    "relative": Relative,
    "absolute": Absolute,
    "rotary": Rotary,
}
