"""Copying, with symbols that may repeat."""

from torch import Tensor

from data.tokens.draws import Draws
from data.tokens.task import Answering
from data.tokens.vocabulary import letters


class Copy(Answering):
    """A copy of n symbols that are drawn with replacement: a a b → a a b."""

    def __init__(self, *, symbols: int) -> None:
        super().__init__(letters(symbols))
        self.symbols = symbols

    def ask(self, draws: Draws) -> tuple[Tensor, Tensor]:
        x = draws.symbols(self.symbols)
        return x, x
