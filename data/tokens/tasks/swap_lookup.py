"""A task that needs both recall and state tracking: variables swap their values."""

from itertools import combinations

import torch
from torch import Tensor

from data.tokens.draws import ABSENT, Draws, interleaved, running_products
from data.tokens.task import TokenTask
from data.tokens.vocabulary import letters, numbers


class SwapLookup(TokenTask):
    """Assignments, then n swaps, each followed by a lookup: b 7 a 2 c 5 a↔b a[7] b↔c c[2].

    The variables are assigned in random order, and their values are distinct. Swaps and lookups
    are uniform. With only a last lookup, small learners get too few labels to leave chance.
    """

    swaps: Tensor

    def __init__(self, *, symbols: int, variables: int) -> None:
        names, pairs = letters(variables), list(combinations(range(variables), 2))
        super().__init__([*numbers(symbols), *names, *(f"{names[a]}↔{names[b]}" for a, b in pairs)])
        self.values, self.variables = symbols, variables
        # For each swap, the variable from which each variable gets its value.
        swaps = torch.arange(variables).repeat(len(pairs), 1)
        for row, (a, b) in zip(swaps, pairs, strict=True):
            row[a], row[b] = b, a
        self.register_buffer("swaps", swaps, persistent=False)

    def labelled(self, draws: Draws) -> tuple[Tensor, Tensor]:
        count = self.variables
        order, values = draws.distinct(count, count), draws.distinct(self.values, count)
        swaps, asked = (draws.below(limit, draws.longest) for limit in (len(self.swaps), count))
        sources = running_products(self.swaps[swaps], lambda first, then: first.gather(3, then))
        answers = draws.cut(values.gather(2, sources.gather(3, asked.unsqueeze(3)).squeeze(3)))
        assignments = interleaved(self.values + order, values.gather(2, order))
        rounds = interleaved(self.values + count + swaps, draws.cut(self.values + asked))
        labels = torch.full_like(assignments, ABSENT), interleaved(draws.constant(ABSENT), answers)
        return torch.cat([assignments, rounds], 2), torch.cat(labels, 2)
