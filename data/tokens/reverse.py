"""Copying backwards."""

from torch import Tensor

from data.tokens.copy import Copy
from data.tokens.draws import Draws


class Reverse(Copy):
    """a a b → b a a. The n symbols are drawn with replacement."""

    def ask(self, draws: Draws) -> tuple[Tensor, Tensor]:
        x = draws.symbols(self.symbols)
        return x, x.flip(2)
