"""Copying, with no symbol twice, so that each tells which one follows it."""

from torch import Tensor

from data.tokens.draws import Draws
from data.tokens.task import Answering
from data.tokens.vocabulary import numbers


class UniqueCopy(Answering):
    """A copy of n symbols that are drawn without replacement: 7 2 5 → 7 2 5."""

    def __init__(self, *, symbols: int) -> None:
        super().__init__(numbers(symbols))
        self.symbols = symbols

    def ask(self, draws: Draws) -> tuple[Tensor, Tensor]:
        x = draws.cut(draws.distinct(self.symbols, draws.longest))
        return x, x
