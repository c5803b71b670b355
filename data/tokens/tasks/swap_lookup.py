"""A task that needs both recall and state tracking: variables swap their values."""

from itertools import combinations

import torch
from torch import Tensor

from data.tokens.draws import ABSENT, Draws, interleaved
from data.tokens.task import TokenTask
from data.tokens.vocabulary import letters, numbers


class SwapLookup(TokenTask):
    """Assignments, then n uniform swaps, then one lookup: b 7 a 2 c 5 a↔b b↔c c[2].

    The variables are assigned in random order, and their values are distinct.
    """

    swaps: Tensor

    def __init__(self, *, symbols: int, variables: int) -> None:
        names, pairs = letters(variables), list(combinations(range(variables), 2))
        super().__init__([*numbers(symbols), *names, *(f"{names[a]}↔{names[b]}" for a, b in pairs)])
        self.values, self.variables = symbols, variables
        # A row for each swap, and a last one for none: the variable from which each gets its value.
        swaps = torch.arange(variables).repeat(len(pairs) + 1, 1)
        for row, (a, b) in zip(swaps, pairs, strict=False):
            row[a], row[b] = b, a
        self.register_buffer("swaps", swaps, persistent=False)

    def labelled(self, draws: Draws) -> tuple[Tensor, Tensor]:
        count, none = self.variables, len(self.swaps) - 1
        order, values = draws.distinct(count, count), draws.distinct(self.values, count)
        assignments = interleaved(self.values + order, values.gather(2, order))
        swaps, asked = draws.below(none, draws.longest), draws.below(count)
        sources = self.swaps[swaps.where(draws.place < draws.n, none)]
        answer = values.gather(2, _composed(sources).gather(2, asked))
        later = torch.cat([draws.cut(self.values + count + swaps), draws.constant(ABSENT)], 2)
        symbols, end = torch.cat([assignments, later], 2), 2 * count + draws.n
        labels = torch.full_like(symbols, ABSENT).scatter_(2, end, answer)
        return symbols.scatter_(2, end, self.values + asked), labels


def _composed(sources: Tensor) -> Tensor:
    """Reduce (stack, batch, swaps, variables) to the variable from which each last value came."""
    while (count := sources.shape[2]) > 1:
        joined = sources[:, :, : count - 1 : 2].gather(3, sources[:, :, 1::2])
        sources = torch.cat([joined, sources[:, :, count // 2 * 2 :]], 2)
    return sources[:, :, 0]
