"""Sorting."""

from torch import Tensor

from data.tokens.draws import Draws
from data.tokens.tasks.unique_copy import UniqueCopy


class Sort(UniqueCopy):
    """The sorted order of n symbols that are drawn without replacement: 7 2 5 → 2 5 7."""

    def ask(self, draws: Draws) -> tuple[Tensor, Tensor]:
        x, _ = super().ask(draws)
        return x, x.sort().values
