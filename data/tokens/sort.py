"""Sorting."""

from torch import Tensor

from data.tokens.draws import Draws
from data.tokens.unique_copy import UniqueCopy


class Sort(UniqueCopy):
    """7 2 5 → 2 5 7. The n symbols are drawn without replacement."""

    def ask(self, draws: Draws) -> tuple[Tensor, Tensor]:
        x, _ = super().ask(draws)
        return x, x.sort().values
