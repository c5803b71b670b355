"""Finding the largest values of each row."""

import torch
from torch import Tensor

from models.compiler.arrays import Array
from models.compiler.kernel import Kernel, is_compiled
from models.compiler.loops import across, loop, nested, vectors
from models.compiler.values import Variable, Vector

MOST_PICKS = 128  # Each is a pass over the row, so torch is faster for many more.


def largest(x: Tensor, count: int) -> Tensor:
    """Return the places of the largest values along the last dimension, in falling order.

    All values must be finite. Equal ones may come in any order.
    """
    if not is_compiled(x) or count > min(MOST_PICKS, x.shape[-1]):
        return x.topk(count).indices
    _pick(places := x.new_empty(*x.shape[:-1], count, dtype=torch.int64), x.clone())
    return places


@Kernel
def _pick(places: Array, x: Array) -> None:
    """Take the largest value out of every row in turn, so that no row waits for its last pick."""
    *outer, size = x.shape
    for rank in loop(places.shape[-1]):
        for row in nested(outer):
            best, at = Variable(-torch.inf), Variable()
            for part in vectors(size):
                value = part.only(x[*row, part], -torch.inf)
                at.set((value > best).choose(part.places(), at))
                best.set(best.at_least(value))
            is_less = best < across(best, Vector.at_least)
            place = across(is_less.choose(torch.inf, at), Vector.at_most).as_index()
            place = place.at_most(size - 1)  # Past 2²⁴, a float32 could round up beyond the row.
            places[*row, rank], x[*row, place] = place, -torch.inf
