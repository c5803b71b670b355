"""Finding the largest values of each row."""

import torch
from torch import Tensor

from models.compiler.arrays import Array
from models.compiler.kernel import Kernel, is_compiled
from models.compiler.loops import across, loop, nested, vectors
from models.compiler.values import Variable, Vector


def largest(x: Tensor, count: int) -> Tensor:
    """Return the places of the largest finite values along the last dimension, in falling order.

    Of two equal values the earlier comes first, so that every device gives the same places.
    """
    if count > x.shape[-1]:
        raise ValueError(f"cannot pick {count} of {x.shape[-1]} values")
    if not is_compiled(x):
        return x.argsort(dim=-1, descending=True, stable=True)[..., :count]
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
            places[*row, rank] = place = place.at_most(size - 1)
            x[*row, place] = -torch.inf
