"""Checking that a model in eval mode is one causal function, however and whenever it is called."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from data import Batch, Task
from models.adapter import Adapter, BrokenRule
from models.prefixes import Map
from study.trial.checks.causality import (
    Function,
    check_causal,
    check_same_outputs,
    moved,
    scored_in,
)
from study.trial.user_code.loading import seeded
from study.trial.user_code.python_state.snapshot import state_kept

HIDDEN_CUTS = 16  # at most. The hidden state enters no error, and only R².
MOST_WITH_GRADIENTS = 4096  # tokens in a call that keeps its activations


class Probe(NamedTuple):
    batch: Batch
    cuts: int  # the most positions after which its tokens are changed
    thorough: bool = True  # if not, it gets only a quick check for looking ahead


def check_outputs(
    model: Adapter, task: Task, probes: Sequence[Probe], scope: str, random: bool, cure: str
) -> None:
    """Check the model on batches of rising length, and leave it and the generators as they were.

    `cure` is the advice for a model that is random, unless `random` allows that.
    """
    device = probes[0].batch.tokens.device

    def function(apply: Map, scope: str) -> Function:
        same_draws = seeded(0, "checks", device)(apply) if random else apply
        return Function(same_draws, scope, [p for p in model.parameters() if _is_inexact(p)])

    def hidden(x: Tensor) -> Tensor:
        state = model.hidden(x)
        assert state is not None
        return state

    outputs = function(model.outputs, scope)
    owner = "its" if scope == "it" else f"{scope}'s"
    states = [function(hidden, f"{owner} hidden(x)")] if model.has_hidden else []
    with seeded(0, "checks", device), torch.no_grad(), state_kept(model):
        model.eval()
        found = []
        for batch, cuts, thorough in probes:
            if thorough:
                _check_repeated(model, [outputs, *states], batch, cure)
            found.append(check_causal(outputs, task, batch, cuts, thorough))
            check_features(found[-1], task, scope)
            if thorough:
                _check_gradient_mode(outputs, batch)
                for state in states:
                    check_causal(state, task, batch, min(cuts, HIDDEN_CUTS))
        for i in sorted({len(probes) - 2, len(probes) // 2, 0} - {-1}, reverse=True):
            _check_unchanged(outputs, probes[i].batch, found[i])


def check_features(y: Tensor, task: Task, scope: str) -> None:
    if (features := y.shape[1]) != task.output_dim:
        cause = f"returns {features} features, and output_dim is {task.output_dim}"
        raise BrokenRule(f"{scope} {cause}")


def _is_inexact(x: Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


def _check_repeated(model: Adapter, functions: list[Function], batch: Batch, cure: str) -> None:
    """Call it twice in a row, with whatever the first call leaves in it."""
    weights, rollback = set(model.parameters()), model.rollback
    with state_kept(model):
        model.rollback = None
        try:
            for function in functions:
                check_same_outputs(function, batch, cure)
        finally:
            model.rollback = rollback
        for name, p in model.module.named_parameters():
            if p.requires_grad and p not in weights:
                raise BrokenRule(
                    f"{functions[0].scope} makes the parameter {name} anew after its first call, "
                    "so that would never be trained"
                )


def _check_gradient_mode(function: Function, batch: Batch) -> None:
    part = batch.part(0, max(1, MOST_WITH_GRADIENTS // batch.tokens.shape[2]))
    x, scored = (z[:, :, :MOST_WITH_GRADIENTS] for z in (part.tokens, scored_in(part)))
    without = seeded(0, "checks", x.device)(function.apply)

    def with_gradients() -> Tensor:
        with torch.enable_grad():
            return without(x).detach()

    # Code for eval mode alone may be unable to keep gradients, and then has only one behaviour.
    with suppress(RuntimeError):
        if replace(function, apply=without).differing(without(x), x, with_gradients, scored).any():
            raise BrokenRule(
                f"{function.scope} gives other outputs when gradients are off, so the test would "
                "not score the function that was trained; let it depend on self.training, and not "
                "on torch.is_grad_enabled() or requires_grad"
            )


def _check_unchanged(function: Function, batch: Batch, earlier: Tensor) -> None:
    if moved(earlier, function.apply(batch.tokens), scored_in(batch)).any():
        raise BrokenRule(
            f"{function.scope} gives other outputs on {batch.tokens.shape[2]} tokens once it has "
            "seen other lengths, so a test would depend on the ones before it; keep what it "
            "remembers in an attribute or a buffer"
        )
