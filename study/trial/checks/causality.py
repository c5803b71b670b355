"""Checking that a scored output depends on the tokens up to it in its sequence, and no others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from data import Batch, Task
from data.streams import generator
from data.tokens.vocabulary import FIRST_SYMBOL
from models.adapter import BrokenRule
from models.prefixes import Map

ROUNDING = 1e-4  # of the outputs' size: a change below it is no dependence
LARGEST_SIZE = 100.0  # that one output gives its neighbours, as a masked logit may be -1e9
# A difference is no rounding if it stays the same, within AGREEMENT of its size, each of the times
# that the weights are shaken by SHAKE of theirs.
SHAKES, SHAKE, AGREEMENT = 2, 1e-5, 0.1
FIRST_CUTS = 8  # that are always tried


class LooksAhead(BrokenRule):
    pass


def moved(y: Tensor, other: Tensor, where: Tensor) -> Tensor:
    """Return where two outputs differ by more than rounding usually does."""
    size = y.abs().nan_to_num(0, 0, 0).where(where, 0)
    neighbours = size.amax((0, 1, 3), keepdim=True).clamp(max=LARGEST_SIZE)
    return ((other - y).abs() > ROUNDING * size.maximum(neighbours)) & where


def scored_in(batch: Batch) -> Tensor:
    return batch.scored(torch.ones_like(batch.tokens[:, :1], dtype=torch.int64)) > 0


@dataclass(frozen=True)
class Function:
    """A map from tokens to outputs that is being checked."""

    apply: Map
    scope: str  # what a message calls it
    weights: Sequence[Tensor] = ()

    def differing(self, y: Tensor, x: Tensor, other: Callable[[], Tensor], where: Tensor) -> Tensor:
        """Return the sequences in which `other()` truly differs from `y`, the outputs for `x`.

        A mixture of experts or an FFT rounds differently when other tokens change, and a recurrence
        or a near tie can magnify that. Such a difference does not survive a shake of the weights.
        """
        changed = other()
        suspect = moved(y, changed, where)
        found, difference = suspect.any((0, 1, 2)), _finite(changed - y).where(suspect, 0)
        for number in range(SHAKES if self.weights else 0):
            if found.any():
                with self._shaken(number):
                    again = _finite(other() - self.apply(x)).where(suspect, 0)
                found &= _norm(again - difference) <= AGREEMENT * _norm(difference)
        return found

    @contextmanager
    def _shaken(self, number: int) -> Iterator[None]:
        saved, draws = [w.detach().clone() for w in self.weights], generator(number, "shake")
        for w in self.weights:
            w.data.mul_(1 + SHAKE * torch.randn(w.shape, generator=draws).to(w.device))
        try:
            yield
        finally:
            for w, before in zip(self.weights, saved, strict=True):
                w.data.copy_(before)


def _finite(x: Tensor) -> Tensor:
    return x.nan_to_num(0, 1e30, -1e30)


def _norm(x: Tensor) -> Tensor:
    return x.double().square().sum((0, 1, 2)).sqrt()


def _others(task: Task, x: Tensor) -> list[Tensor]:
    """Return what may stand for each token. A symbol keeps its example's frame, or ends it."""
    if task.padding is None:
        other = x
        for shift in range(1, min(x.shape[3], 16)):  # Discrete tokens often equal a neighbour's.
            other = other.where((other != x).any(1, keepdim=True), x.roll(shift, 3))
        return [other]
    symbols = task.input_dim - FIRST_SYMBOL
    steps = torch.randint(1, max(2, symbols), x.shape, generator=generator(0, "others"))
    other = FIRST_SYMBOL + (x - FIRST_SYMBOL + steps.to(x.device)) % symbols
    return [other.where(x >= FIRST_SYMBOL, x), torch.full_like(x, task.padding)]


def check_same_outputs(function: Function, batch: Batch, cure: str) -> None:
    first = function.apply(batch.tokens).clone()
    if moved(first, function.apply(batch.tokens), scored_in(batch)).any():
        raise BrokenRule(
            f"{function.scope} gives different outputs for the same tokens, even in eval mode; "
            f"{cure}"
        )


def check_causal(
    function: Function, task: Task, batch: Batch, cuts: int, thorough: bool = True
) -> Tensor:
    """Check that it neither mixes sequences nor looks ahead, and return its outputs.

    Each pass changes the tokens of every sequence after a scored position of its own, until `cuts`
    positions or all have been tried. So a model may read a whole prompt before it answers.
    Unless it is `thorough`, it makes only one kind of change, and none that only mixing would show.
    """
    x, scored = batch.tokens, scored_in(batch)
    y, others, count = function.apply(x), _others(task, x), x.shape[3]

    def moving(kept: Tensor, other: Tensor) -> Tensor:
        changed = partial(function.apply, x.where(kept, other))
        return function.differing(y, x, changed, kept & scored)

    sequence = torch.arange(count, device=x.device)
    if thorough and moving((sequence == 1) | (sequence == count // 2), others[0]).any():
        raise BrokenRule(
            f"{function.scope} mixes the sequences of a batch, so its errors would mean nothing; "
            "does a layer need batch_first=True, or take statistics over the batch?"
        )
    before, lengths = scored.cumsum(2) - scored.long(), scored.sum((0, 1, 2)).clamp(min=1)
    order = _in_order_of_trial(int(lengths.max())).to(x.device)
    for start in range(0, min(cuts, len(order)), count):
        cut = (order[(start + sequence) % len(order)] - 1) % lengths + 1
        for other in others if thorough else others[:1]:
            if (found := moving(before < cut, other)).any():
                raise LooksAhead(
                    f"{function.scope} looks ahead: outputs up to scored position "
                    f"{int(cut[found].min())} change with later tokens, so its errors would mean "
                    "nothing"
                )
    return y


def _in_order_of_trial(most: int) -> Tensor:
    """Return the numbers from 1 to `most`: the ends, those beside the ends of chunks, the rest."""
    powers = [2**k + side for k in range(3, most.bit_length()) for side in (0, -1)]
    shuffled = (torch.randperm(most, generator=generator(0, "cuts")) + 1).tolist()
    cuts = [most - 1, 1, most // 2, *range(2, FIRST_CUTS), *powers, *shuffled]
    return torch.tensor([cut for cut in dict.fromkeys(cuts) if 1 <= cut <= most])
