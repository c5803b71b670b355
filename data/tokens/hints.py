"""Index hints (Zhou et al., 2023): a token before each digit, which says where the digit stands."""

from torch import Tensor

from data.tokens.draws import Draws


def draw_hints(draws: Draws, first: int, alphabet: int, extra: int = 0) -> Tensor:
    """Draw consecutive hints for n + `extra` places, from any start, so that all are trained.

    The task's symbols hold the alphabet of hints from `first` on.
    """
    start = draws.below(alphabet - (draws.n + extra) + 1)
    return first + start + draws.places(draws.longest + extra)
