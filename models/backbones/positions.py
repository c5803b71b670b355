"""The position encodings that a backbone adds to the input, whatever its mixers are."""

from collections.abc import Callable

import torch
from torch import Tensor

from models.layers import Orthogonal, Table, rows
from models.mixers.positions import NoPositions, angles, time_steps

SINUSOIDS = 8  # frequencies of the absolute encoding

Uniform = Callable[..., Tensor] | None  # see `Learner.uniform`; None while weights are drawn


class InputEncoding(NoPositions):
    """A position scheme that adds a vector to each token, and leaves attention as it is."""

    def __init__(self, features: int, max_positions: int | None) -> None:
        super().__init__()
        self.max_positions = max_positions

    def forward(self, x: Tensor, lengths: Tensor, uniform: Uniform) -> Tensor:
        """Add the encoding to x. `lengths` is (stack, batch, 1), and does not count padding."""
        raise NotImplementedError


class Absolute(InputEncoding):
    """Sinusoids: x_t gains P p_t, where p_t holds sinusoids of t, divided by its norm."""

    def __init__(self, features: int, max_positions: int | None) -> None:
        super().__init__(features, max_positions)
        self.P = Orthogonal(2 * SINUSOIDS, features)

    def positions(self, x: Tensor, lengths: Tensor, uniform: Uniform) -> Tensor:
        return time_steps(x)

    def forward(self, x: Tensor, lengths: Tensor, uniform: Uniform) -> Tensor:
        theta = angles(SINUSOIDS, self.positions(x, lengths, uniform))
        p = torch.cat([theta.sin(), theta.cos()], -3).to(x.dtype) / SINUSOIDS**0.5
        encoding: Tensor = self.P(p.expand(len(x), -1, -1, -1))
        return x + encoding


class Randomized(Absolute):
    """Sinusoids of positions that are distinct, sorted, and drawn from a far longer range.

    Each sequence draws as many as it has tokens, in training and in the test (Ruoss et al.).
    """

    def positions(self, x: Tensor, lengths: Tensor, uniform: Uniform) -> Tensor:
        if uniform is None:
            return time_steps(x)
        assert self.max_positions
        length, count = x.shape[2:]
        drawn = uniform(count, self.max_positions).topk(length).indices
        padding_last = drawn.where(lengths > time_steps(x).T, self.max_positions)
        return padding_last.sort().values.mT.unsqueeze(1)


class Learned(InputEncoding):
    """A learned table: x_t gains its row o + t, where the offset o is 0 in the test.

    In training each sequence draws an o with which it fits the table, so that every row is trained.
    """

    def __init__(self, features: int, max_positions: int | None) -> None:
        super().__init__(features, max_positions)
        assert max_positions
        self.table = Table(max_positions, features)

    def forward(self, x: Tensor, lengths: Tensor, uniform: Uniform) -> Tensor:
        if x.shape[2] > (size := self.table.weight.shape[1]):
            raise ValueError(f"{x.shape[2]} tokens do not fit a table of {size} positions")
        t = time_steps(x).expand(len(x), 1, -1, 1)
        if self.training and uniform:
            offset = uniform(x.shape[3], 1) * (size - lengths + 1)
            t = (t + rows(offset.long().unsqueeze(2))).clamp(max=size - 1)  # for the padding
        encoding: Tensor = self.table(t)
        return x + encoding


INPUT_ENCODINGS: dict[str, type[InputEncoding]] = {
    "absolute": Absolute,
    "learned": Learned,
    "randomized": Randomized,
}
