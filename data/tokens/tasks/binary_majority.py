"""The commoner bit."""

from torch import Tensor

from data.tokens.draws import Draws
from data.tokens.task import Answering
from data.tokens.vocabulary import numbers


class BinaryMajority(Answering):
    """The commoner of n bits: 0 1 1 → 1. The number of ones is uniform, with ties left out."""

    def __init__(self) -> None:
        super().__init__(numbers(2))

    def ask(self, draws: Draws) -> tuple[Tensor, Tensor]:
        n = draws.n
        ones = draws.below(n + n % 2)
        ones = ones + ((n % 2 == 0) & (2 * ones >= n))  # It steps over the tie.
        return draws.cut(draws.chosen(ones).long()), (2 * ones > n).long()
