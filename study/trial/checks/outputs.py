"""The checks that a model is one causal function, however and whenever it is called."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor

from data import Batch, Task
from data.streams import generator
from data.tokens.vocabulary import FIRST_SYMBOL
from models.user_model.adapter import Adapter, BrokenRule
from models.user_model.prefixes import Map
from study.trial.tensors import as_real
from study.trial.user_code.environment import seeded
from study.trial.user_code.python_state.changes import state_kept

ROUNDING = 1e-4  # of the outputs' size: a change below it is no dependence
LARGEST_SIZE = 100.0  # that one output gives its neighbours, as a masked logit may be -1e9
# A difference is no rounding if it stays the same, within AGREEMENT of its size, each of the times
# that the weights are shaken by SHAKE of theirs.
SHAKES, SHAKE, AGREEMENT = 2, 1e-5, 0.1
FIRST_CUTS = 8  # that are always tried
HIDDEN_CUTS = 16  # at most. The hidden state enters no error, and only R².
MOST_WITH_GRADIENTS = 4096  # tokens in a call that keeps its activations
# The advice for a model whose outputs vary, where it may be random and where it may not.
USE_GLOBAL_GENERATORS = "draw from the global generator of torch, NumPy or random, which we seed"
KEEP_NOTHING = (
    "keep nothing from one call to the next or, if it is random on purpose, set "
    "learner.random_at_test"
)


class Probe(NamedTuple):
    batch: Batch
    cuts: int  # the most positions after which its tokens are changed
    thorough: bool = True  # If not, one kind of change is made, and only to see if it looks ahead.


def differs(y: Tensor, other: Tensor, where: Tensor) -> Tensor:
    """Return where two outputs differ by more than rounding usually does."""
    size = y.abs().nan_to_num(0, 0, 0).where(where, 0)
    neighbours = size.amax((0, 1, 3), keepdim=True).clamp(max=LARGEST_SIZE)
    return ((other - y).abs() > ROUNDING * size.maximum(neighbours)) & where


def scored_mask(batch: Batch) -> Tensor:
    return batch.scored(torch.ones_like(batch.tokens[:, :1], dtype=torch.int64)) > 0


@contextmanager
def perturbed(
    weights: Sequence[Tensor], step: Callable[..., Tensor], seed: int = 0, purpose: str = "nudge"
) -> Iterator[None]:
    """Add `step(weight, Gaussian noise)` to each weight for the length of a block."""
    saved, draws = [w.detach().clone() for w in weights], generator(seed, purpose)
    for w in (as_real(w.data) for w in weights):
        w.add_(step(w, torch.randn(w.shape, generator=draws).to(w.device)))
    try:
        yield
    finally:
        for w, before in zip(weights, saved, strict=True):
            w.data.copy_(before)


class Function(NamedTuple):
    """A map from tokens to outputs that is being checked."""

    apply: Map
    subject: str  # what a message calls it
    weights: Sequence[Tensor] = ()
    if_ahead: str = ""  # what ends the message if it looks ahead

    def differing(self, y: Tensor, x: Tensor, other: Callable[[], Tensor], where: Tensor) -> Tensor:
        """Return the sequences in which `other()` truly differs from `y`, the outputs for `x`.

        A mixture of experts or an FFT rounds differently when other tokens change, and a recurrence
        or a near tie can magnify that. Such a difference does not survive a shake of the weights.
        """
        suspect = differs(y, changed := other(), where)

        def at_suspects(difference: Tensor) -> Tensor:
            return difference.nan_to_num(0, 1e30, -1e30).where(suspect, 0).double().flatten(0, 2)

        found, first = suspect.any((0, 1, 2)), at_suspects(changed - y)
        for seed in range(SHAKES if self.weights else 0):
            if found.any():
                with perturbed(self.weights, lambda w, noise: SHAKE * noise * w, seed, "shake"):
                    again = at_suspects(other() - self.apply(x))
                found &= (again - first).norm(dim=0) <= AGREEMENT * first.norm(dim=0)
        return found


def _replacements(task: Task, x: Tensor) -> list[Tensor]:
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


def check_causal(function: Function, task: Task, probe: Probe) -> Tensor:
    """Check that a function neither mixes sequences nor looks ahead, and return its outputs.

    Each pass changes the tokens of every sequence after a scored position of its own, until `cuts`
    positions or all have been tried. So a model may read a whole prompt before it answers.
    """
    batch, cuts, thorough = probe
    x, scored = batch.tokens, scored_mask(batch)
    y, others, count = function.apply(x), _replacements(task, x), x.shape[3]

    def affected(kept: Tensor, other: Tensor) -> Tensor:
        changed = partial(function.apply, x.where(kept, other))
        return function.differing(y, x, changed, kept & scored)

    sequence = torch.arange(count, device=x.device)
    if thorough and affected((sequence == 1) | (sequence == count // 2), others[0]).any():
        raise BrokenRule(
            f"{function.subject} mixes the sequences of a batch, so its errors would mean nothing; "
            "does a layer need batch_first=True, or take statistics over the batch?"
        )
    before, lengths = scored.cumsum(2) - scored.long(), scored.sum((0, 1, 2)).clamp(min=1)
    order = _cut_order(int(lengths.max())).to(x.device)
    for start in range(0, min(cuts, len(order)), count):
        cut = (order[(start + sequence) % len(order)] - 1) % lengths + 1
        for other in others if thorough else others[:1]:
            if (found := affected(before < cut, other)).any():
                raise BrokenRule(
                    f"{function.subject} looks ahead: outputs up to scored position "
                    f"{int(cut[found].min())} change with later tokens, so its errors would mean "
                    f"nothing{function.if_ahead}"
                )
    return y


def _cut_order(most: int) -> Tensor:
    """Return the numbers from 1 to `most`: the ends, those beside the ends of chunks, the rest."""
    powers = [2**k + side for k in range(3, most.bit_length()) for side in (0, -1)]
    shuffled = (torch.randperm(most, generator=generator(0, "cuts")) + 1).tolist()
    cuts = [most - 1, 1, most // 2, *range(2, FIRST_CUTS), *powers, *shuffled]
    return torch.tensor([cut for cut in dict.fromkeys(cuts) if 1 <= cut <= most])


def check_outputs(
    model: Adapter,
    task: Task,
    probes: Sequence[Probe],
    subject: str,
    random: bool,
    advice: str = "",
) -> None:
    """Check the model on batches of rising length, and leave it and the generators as they were.

    A model that draws is refused, unless `random` allows that. `advice` replaces a learner's.
    """
    device = probes[0].batch.tokens.device
    advice = advice or (USE_GLOBAL_GENERATORS if random else KEEP_NOTHING)
    weights = [p for p in model.parameters() if p.is_floating_point() or p.is_complex()]

    def function(apply: Any, subject: str) -> Function:
        return Function(seeded(0, "checks", device)(apply) if random else apply, subject, weights)

    outputs, owner = function(model.outputs, subject), "its" if subject == "it" else f"{subject}'s"
    states = [function(model.hidden, f"{owner} hidden(x)")] if model.has_hidden else []
    with seeded(0, "checks", device), torch.no_grad(), state_kept(model):
        model.eval()
        found = []
        for probe in probes:
            if probe.thorough:
                _check_second_call(model, [outputs, *states], probe.batch, advice)
            found.append(check_causal(outputs, task, probe))
            check_features(found[-1], task, subject)
            if probe.thorough:
                _check_gradient_mode(outputs, probe.batch)
                for state in states:
                    check_causal(state, task, Probe(probe.batch, min(probe.cuts, HIDDEN_CUTS)))
        for i in sorted({len(probes) - 2, len(probes) // 2, 0} - {-1}, reverse=True):
            batch = probes[i].batch
            if differs(found[i], outputs.apply(batch.tokens), scored_mask(batch)).any():
                raise BrokenRule(
                    f"{subject} gives other outputs on {batch.tokens.shape[2]} tokens once it has "
                    "seen other lengths, so a test would depend on the ones before it; keep what "
                    "it remembers in an attribute or a buffer"
                )


def check_features(y: Tensor, task: Task, subject: str) -> None:
    if (features := y.shape[1]) != task.output_dim:
        cause = f"returns {features} features, and output_dim is {task.output_dim}"
        raise BrokenRule(f"{subject} {cause}")


def check_same_outputs(function: Function, batch: Batch, advice: str) -> None:
    first = function.apply(batch.tokens).clone()
    if differs(first, function.apply(batch.tokens), scored_mask(batch)).any():
        raise BrokenRule(
            f"{function.subject} gives different outputs for the same tokens, even in eval mode; "
            f"{advice}"
        )


def _check_second_call(model: Adapter, parts: list[Function], batch: Batch, advice: str) -> None:
    """Call a model twice in a row, with whatever the first call leaves in it."""
    weights = set(model.parameters())
    with state_kept(model), patch.object(model, "rollback", None):
        for function in parts:
            check_same_outputs(function, batch, advice)
        for name, p in model.module.named_parameters():
            if p.requires_grad and p not in weights:
                raise BrokenRule(
                    f"{parts[0].subject} makes the parameter {name} anew after its first call, "
                    "so that would never be trained"
                )


def _check_gradient_mode(function: Function, batch: Batch) -> None:
    part = batch.part(0, max(1, MOST_WITH_GRADIENTS // batch.tokens.shape[2]))
    x, scored = (z[:, :, :MOST_WITH_GRADIENTS] for z in (part.tokens, scored_mask(part)))
    without = seeded(0, "checks", x.device)(function.apply)
    with_gradients = torch.enable_grad()(lambda: without(x).detach())
    # Code for eval mode alone may be unable to keep gradients, and then has only one behaviour.
    with suppress(RuntimeError):
        if function._replace(apply=without).differing(without(x), x, with_gradients, scored).any():
            raise BrokenRule(
                f"{function.subject} gives other outputs when gradients are off, so the test would "
                "not score the function that was trained; let it depend on self.training, and not "
                "on torch.is_grad_enabled() or requires_grad"
            )
