"""Copying backwards."""

from torch import Tensor

from data.tokens.draws import Draws
from data.tokens.tasks.copy import Copy


class Reverse(Copy):
    """A reversed copy of n symbols that are drawn with replacement: a a b → b a a."""

    def ask(self, draws: Draws) -> tuple[Tensor, Tensor]:
        x = draws.symbols(self.symbols)
        return x, x.flip(2)
