"""The commonest letter."""

from torch import Tensor

from data.tokens.draws import ABSENT, Draws
from data.tokens.task import Answering
from data.tokens.vocabulary import letters


class Majority(Answering):
    """The commonest of n letters, which are uniform but for ties: a b a → a.

    Where several lead, one of them is picked, and one of the other letters in the prompt is changed
    into it. The published task breaks ties in another way.
    """

    def __init__(self, *, symbols: int) -> None:
        super().__init__(letters(symbols))
        self.symbols = symbols

    def ask(self, draws: Draws) -> tuple[Tensor, Tensor]:
        x = draws.symbols(self.symbols)
        counts = x.new_zeros(*x.shape[:2], self.symbols)
        counts.scatter_add_(2, x.clamp(min=0), (x != ABSENT).long())
        leading = counts == counts.amax(2, keepdim=True)
        winner = draws.uniform(self.symbols).where(leading, -1).argmax(2, keepdim=True)
        others = (x != winner) & (x != ABSENT)
        changed = draws.uniform(draws.longest).where(others, -1).argmax(2, keepdim=True)
        tied = leading.sum(2, keepdim=True) > 1
        return winner.where(tied & (draws.place == changed), x), winner
