"""The parity of a whole string, with or without a scratchpad."""

from torch import Tensor

from data.tokens.draws import Draws, interleaved
from data.tokens.hints import draw_hints
from data.tokens.task import Answering
from data.tokens.vocabulary import letters, numbers

EVEN, FIRST_HINT = 2, 4  # among the symbols


class FinalParity(Answering):
    """The parity of n bits, among which the number of ones is uniform: 1 0 1 → even.

    With a scratchpad, the answer is the parity after each bit: 1 0 1 → odd odd even. With index
    hints too, it is c 1 d 0 e 1 → c odd d odd e even.
    """

    def __init__(self, *, scratchpad: bool, index_hints: bool, hint_symbols: int | None) -> None:
        self.scratchpad, self.hints = scratchpad, hint_symbols if index_hints else None
        super().__init__([*numbers(2), "even", "odd", *letters(self.hints or 0)])

    def ask(self, draws: Draws) -> tuple[Tensor, Tensor]:
        ones = draws.below(draws.n + 1)
        bits = draws.chosen(ones).long()
        prompt, steps = draws.cut(bits), draws.cut(EVEN + bits.cumsum(2) % 2)
        if self.hints:
            hints = draw_hints(draws, FIRST_HINT, self.hints)
            prompt, steps = interleaved(hints, prompt), interleaved(hints, steps)
        return prompt, steps if self.scratchpad else EVEN + ones % 2
