"""How attention learns where a token stands. Each scheme overrides the step that it changes."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from models.layers import Drawn, Orthogonal, Table, rows
from models.placing import Placing

BASE = 10_000.0  # the longest wavelength over the shortest, as in Vaswani et al.
SINUSOIDS = 8  # frequencies of the absolute encoding


class Sizes(NamedTuple):
    inputs: int
    heads: int
    # Each of these is None in the schemes that have no use for it.
    window: int | None
    masked_heads: int | None
    max_positions: int | None


def in_order(like: Tensor) -> Tensor:
    """(time, 1): the positions 0, 1, 2 and so on."""
    return torch.arange(like.shape[-2], device=like.device).unsqueeze(1)


def angles(count: int, t: Tensor) -> Tensor:
    """(..., count, time, batch): t / BASE^(i / count), in float64 to stay exact at long lengths."""
    i = torch.arange(count, device=t.device, dtype=torch.float64).view(-1, 1, 1)
    return BASE ** (-i / count) * t


class NoPositions(nn.Module):
    """Scores are (stack, heads, batch, t, j), and `lag` holds t - j."""

    marks = False  # whether all that it does is to mark the tokens

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.heads = sizes.heads

    def mark_tokens(self, x: Tensor, placing: Placing) -> Tensor:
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

    marks = True

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.P = Orthogonal(2 * SINUSOIDS, sizes.inputs)

    def places(self, x: Tensor, placing: Placing) -> Tensor:
        return in_order(x)

    def mark_tokens(self, x: Tensor, placing: Placing) -> Tensor:
        theta = angles(SINUSOIDS, self.places(x, placing))
        p = torch.cat([theta.sin(), theta.cos()], -3).to(x.dtype) / SINUSOIDS**0.5
        marks: Tensor = self.P(p.expand(len(x), -1, -1, -1))
        return x + marks


class Randomized(Absolute):
    """As `Absolute`, at positions that are distinct, sorted, and drawn from a far longer range.

    Each sequence draws as many as it has tokens, in training and in the test (Ruoss et al.).
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        assert sizes.max_positions
        self.range = sizes.max_positions

    def places(self, x: Tensor, placing: Placing) -> Tensor:
        if placing.uniform is None:
            return in_order(x)
        length, count = x.shape[2:]
        drawn = placing.uniform(count, self.range).topk(length).indices
        own = drawn.where(placing.lengths > in_order(x).T, self.range)  # The padding sorts last.
        return own.sort().values.mT.unsqueeze(1)


class Learned(NoPositions):
    """x_t gains row o + t of a table. In the test o is 0.

    In training each sequence draws an o with which it fits the table, so that every row is trained.
    """

    marks = True

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        assert sizes.max_positions
        self.table, self.rows = Table(sizes.max_positions, sizes.inputs), sizes.max_positions

    def mark_tokens(self, x: Tensor, placing: Placing) -> Tensor:
        if x.shape[2] > self.rows:
            raise ValueError(f"{x.shape[2]} tokens do not fit a table of {self.rows} positions")
        t = in_order(x).expand(len(x), 1, -1, 1)
        if self.training and placing.uniform:
            offset = placing.uniform(x.shape[3], 1) * (self.rows - placing.lengths + 1)
            t = (t + rows(offset.long().unsqueeze(2))).clamp(max=self.rows - 1)  # for the padding
        marks: Tensor = self.table(t)
        return x + marks


class Alibi(NoPositions):
    """In head h of H, counted from 1, s_tj gains -2^(-8h/H) (t - j)."""

    def shift_scores(self, s: Tensor, lag: Tensor) -> Tensor:
        h = torch.arange(1, self.heads + 1, device=s.device, dtype=s.dtype).view(-1, 1, 1, 1)
        return s - torch.exp2(-8 * h / self.heads) * lag


class HardAlibi(NoPositions):
    """Head h, counted from 1, sees only the last h tokens if h ≤ M. The others see them all."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        assert sizes.masked_heads
        self.M = sizes.masked_heads

    def sees(self, lag: Tensor) -> Tensor:
        h = torch.arange(1, self.heads + 1, device=lag.device).view(-1, 1, 1, 1)
        return (lag >= 0) & ((lag < h) | (h > self.M))


class Rotary(NoPositions):
    """Coordinates i and i + d/2 of each query and key turn by an angle that grows with t."""

    def turn(self, z: Tensor) -> Tensor:
        u, w = z.chunk(2, dim=2)
        theta = angles(u.shape[2], in_order(z))
        cos, sin = theta.cos().to(z.dtype), theta.sin().to(z.dtype)
        return torch.cat([u * cos - w * sin, u * sin + w * cos], dim=2)


POSITIONS: dict[str, type[NoPositions]] = {
    "none": NoPositions,
    "relative": Relative,
    "absolute": Absolute,
    "rotary": Rotary,
    "learned": Learned,
    "alibi": Alibi,
    "hard_alibi": HardAlibi,
    "randomized": Randomized,
}
