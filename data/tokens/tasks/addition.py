"""Adding two numbers, digit by digit."""

import torch
from torch import Tensor

from data.tokens.draws import ABSENT, Draws, interleaved
from data.tokens.hints import draw_hints
from data.tokens.task import Answering
from data.tokens.vocabulary import letters, numbers


class Addition(Answering):
    """The sum of two numbers of n uniform digits, in n + 1 digits: 1 0 + 1 1 → 1 0 1.

    The most significant digit comes first, and may be 0. With index hints and a reversed answer, it
    is d 1 e 0 + d 1 e 1 → e 1 d 0 c 1. The lengths and the leading zeros differ from the published
    task's.
    """

    def __init__(
        self, *, base: int, reversed_answer: bool, index_hints: bool, hint_symbols: int | None
    ) -> None:
        self.base, self.reversed = base, reversed_answer
        self.hints = hint_symbols if index_hints else None
        super().__init__([*numbers(base), "+", *letters(self.hints or 0)])

    def ask(self, draws: Draws) -> tuple[Tensor, Tensor]:
        a, b = draws.symbols(self.base), draws.symbols(self.base)
        total = self.add(a, b)
        hints = draw_hints(draws, self.base + 1, self.hints, extra=1) if self.hints else None
        if hints is not None:
            a, b = interleaved(hints[..., 1:], a), interleaved(hints[..., 1:], b)
        if self.reversed:
            total, hints = total.flip(2), None if hints is None else hints.flip(2)
        answer = total if hints is None else interleaved(hints, total)
        return torch.cat([a, draws.constant(self.base), b], 2), answer

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        """Add two numbers without a loop over their digits.

        A column carries if the nearest one from it on that is not base - 1 reaches the base.
        """
        # Least significant first, between an empty column on either side.
        columns = torch.nn.functional.pad(a + b, (1, 1)).flip(2)
        place = torch.arange(columns.shape[2], device=a.device)
        deciding = place.where(columns != self.base - 1, 0).cummax(2).values
        carries = columns.gather(2, deciding) >= self.base
        digits = (columns[..., 1:] + carries[..., :-1]) % self.base
        return digits.where(columns[..., 1:] >= 0, ABSENT).flip(2)
