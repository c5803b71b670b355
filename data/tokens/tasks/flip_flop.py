"""The flip-flop language (Liu et al., 2023)."""

import torch
from torch import Tensor

from data.tokens.draws import ABSENT, Draws, interleaved
from data.tokens.task import TokenTask
from data.tokens.vocabulary import numbers

WRITE, READ, IGNORE = 2, 3, 4  # among the symbols, after the two bits


class FlipFlop(TokenTask):
    """A run of n instructions with bits, in which a read repeats the last write: w 1 i 0 r[1] 1.

    The first is a write and the last a read. Each other is an ignore with the chance `ignores`, and
    else as likely a write as a read. Only reads are scored.
    """

    shortest = 2

    def __init__(self, *, ignores: float) -> None:
        super().__init__([*numbers(2), "w", "r", "i"])
        self.ignores = ignores

    def labelled(self, draws: Draws) -> tuple[Tensor, Tensor]:
        place, bits = draws.place, draws.below(2, draws.longest)
        acts = draws.uniform(draws.longest) >= self.ignores
        does = (WRITE + draws.below(2, draws.longest)).where(acts, IGNORE)
        does = does.where(place > 0, WRITE).where(place < draws.n - 1, READ)
        written = bits.gather(2, place.where(does == WRITE, 0).cummax(2).values)
        symbols = interleaved(does, draws.cut(written.where(does == READ, bits)))
        labels = draws.cut(written.where(does == READ, ABSENT))
        return symbols, torch.stack([labels, torch.full_like(labels, ABSENT)], 3).flatten(2)
