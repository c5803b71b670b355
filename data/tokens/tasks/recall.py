"""Multi-query associative recall (Arora et al., 2023)."""

import torch
from torch import Tensor

from data.tokens.draws import ABSENT, Draws, interleaved
from data.tokens.task import TokenTask
from data.tokens.vocabulary import numbers

POWER = -0.99  # of a query's distance, in its weight


class Recall(TokenTask):
    """A lookup in n tokens, where only queries are scored: k1 v5 k0 v7 k0[v7] _ _ _ k1[v5] _.

    The keys are distinct, and so are the values. After the pairs, every second place may ask for a
    key, the g-th of them with weight g^-0.99. Each key is asked for once.
    """

    def __init__(self, *, symbols: int, pairs: int) -> None:
        self.keys, self.values, self.pairs = symbols // 2, symbols - symbols // 2, pairs
        names = [f"{'k' if int(x) < self.keys else 'v'}{x}" for x in numbers(symbols)]
        super().__init__([*names, "_"])
        self.blank, self.shortest = symbols, 4 * pairs

    def labelled(self, draws: Draws) -> tuple[Tensor, Tensor]:
        keys = draws.distinct(self.keys, self.pairs)
        values = self.keys + draws.distinct(self.values, self.pairs)
        g = draws.places(draws.longest // 2 - self.pairs) + 1
        # The first arrivals of a race at these rates are a weighted draw without replacement.
        arrival = -(-draws.uniform(len(g))).log1p() / g**POWER
        arrival = arrival.where(g <= draws.n // 2 - self.pairs, torch.inf)
        asked = 2 * (self.pairs + arrival.topk(self.pairs, largest=False).indices)
        symbols = keys.new_full((*keys.shape[:2], draws.longest), self.blank)
        symbols[..., : 2 * self.pairs] = interleaved(keys, values)
        labels = torch.full_like(symbols, ABSENT).scatter_(2, asked, values)
        return draws.cut(symbols.scatter_(2, asked, keys)), labels
