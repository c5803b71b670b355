"""What it takes to give the tokens of a batch random positions."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor


class Placing(NamedTuple):
    lengths: Tensor  # (stack, batch, 1): of each sequence, without its padding
    uniform: Callable[..., Tensor] | None  # as for a `Learner`; None while weights are drawn
