"""Copying a few symbols from among blanks."""

from torch import Tensor

from data.tokens.draws import Draws
from data.tokens.task import Answering
from data.tokens.vocabulary import numbers


class SelectiveCopy(Answering):
    """A copy of `copied` symbols, drawn with replacement, from among n places: _ 5 _ 3 → 5 3.

    This layout differs from the published task's.
    """

    def __init__(self, *, symbols: int, copied: int) -> None:
        super().__init__([*numbers(symbols), "_"])
        self.symbols, self.shortest = symbols, copied

    def ask(self, draws: Draws) -> tuple[Tensor, Tensor]:
        answer, holds = draws.below(self.symbols, self.shortest), draws.chosen(self.shortest)
        scattered = answer.gather(2, (holds.cumsum(2) - 1).clamp(min=0))
        return draws.cut(scattered.where(holds, self.symbols)), answer
