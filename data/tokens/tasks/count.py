"""Counting from one number to another."""

import torch
from torch import Tensor

from data.tokens.draws import Draws
from data.tokens.task import Answering
from data.tokens.vocabulary import numbers


class Count(Answering):
    """A count of n numbers, from any start that leaves room for them: 2 4 → 2 3 4."""

    def __init__(self, *, symbols: int) -> None:
        super().__init__(numbers(symbols))
        self.symbols = symbols

    def ask(self, draws: Draws) -> tuple[Tensor, Tensor]:
        first = draws.below(self.symbols - draws.n + 1)
        return torch.cat([first, first + draws.n - 1], 2), draws.cut(first + draws.place)
