"""The phase that takes a nearly exact learner to an exact one, in float64."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from models import Learner
from models.stacking import copy_member
from models.user_model.adapter import Adapter, BrokenRule, penalty_method
from study.settings.sections.train import EXACT_NMSE, MAX_FINISHED, PATIENCE
from study.settings.spec import Spec
from study.store.formats import FinishLog
from study.trial.least_squares.residuals import Residuals
from study.trial.least_squares.samples import Samples, variance_of
from study.trial.least_squares.sketch import Sketch
from study.trial.least_squares.steps import FIRST_DAMPING, SolverState, step
from study.trial.phases.phase import Phase
from study.trial.state import State
from study.trial.user_code.python_state.changes import with_few_rollbacks

ROWS_PER_WEIGHT = 2
# The errors below are normalized, and on the training data.
TARGET = 1e-29  # Rounding leaves about 1e-31. A long test can magnify what is left by 1e12.
FAR = 1e-2  # above it, no exact fit is near
AMPLE = 1e-20  # below it, a fit is not worth much more time
LITTLE_PATIENCE = 2  # steps in which the error must halve, above the one and below the other
# New weights are kept only with less than this share of the old error. A smaller gain may be the
# luck of the sample.
CLEAR_GAIN = 0.95


def why_done(errors: list[float], budget: int) -> Literal["exact", "stalled", "unfinished"] | None:
    """Return why a finish ends, or None, from its lowest error at first and after each step."""
    last = errors[-1]
    patience = PATIENCE if AMPLE < last < FAR else LITTLE_PATIENCE
    stuck = math.isinf(last) or (len(errors) > patience and last > errors[-1 - patience] / 2)
    if not (last <= TARGET or stuck or len(errors) > budget):
        return None
    return "exact" if last <= EXACT_NMSE else "stalled" if stuck else "unfinished"


def check_finishable(learner: Learner) -> None:
    if isinstance(learner, Adapter) and penalty_method(learner.module):
        raise BrokenRule(
            "the exact finish lowers only the squared error, and would drop its penalty(); set "
            "train.recipe to quick"
        )


def member_problem(state: State, member: int) -> tuple[Residuals, Samples]:
    """Return the residuals of one member by itself, and its training data."""
    task, learner, _ = state.members(slice(member, member + 1))
    probe = state.probe and copy_member(state.probe, member, state.size)
    return Residuals(learner, probe, state.spec.train.hidden_weight), Samples(state, member, task)


def keep_weights(state: State, member: int, weights: Tensor) -> None:
    """Copy a vector of weights into one member of the stack."""
    kept = [x[member] for x in state.trained_weights()]
    for x, part in zip(kept, weights.split([x.numel() for x in kept]), strict=True):
        x.copy_(part.view_as(x))


def without_padding(errors: Tensor) -> list[float]:
    return [x for x in errors.tolist() if not math.isnan(x)]


class Finish(Phase):
    """Levenberg-Marquardt on one member after another. A round is one step of one member."""

    precision = torch.float64

    @staticmethod
    def applies_to(spec: Spec) -> bool:
        return spec.train.finish_steps > 0

    def __init__(self, state: State, warn: Callable[[str], None]) -> None:
        super().__init__(state, warn)
        check_finishable(state.learner)
        self.budget = state.spec.train.finish_steps
        # The state holds each member's best weights. Steps go on from these, which may be worse.
        self.weights = torch.cat([x.reshape(state.size, -1) for x in state.trained_weights()], 1)
        self.errors = torch.full((state.size, self.budget + 1), torch.nan, dtype=torch.float64)
        self.solvers = torch.zeros(state.size, len(SolverState._fields), dtype=torch.float64)
        self.parts |= {"weights": self.weights, "errors": self.errors, "solvers": self.solvers}

    def run(self, between_rounds: Callable[[], None]) -> None:
        for member in self.state.history.running.nonzero().flatten().tolist():
            log = FinishLog(errors=[], ending="skipped")
            if self.weights.shape[1] <= MAX_FINISHED:
                with with_few_rollbacks(self.state.learner):
                    log = self._finish(member, between_rounds)
            self.state.record_fields[member]["finish"] = log

    def _finish(self, member: int, between_rounds: Callable[[], None]) -> FinishLog:
        state = self.state
        residuals, samples = member_problem(state, member)
        reference = samples.reference()
        variance = variance_of(reference[0])
        features = residuals(reference[0].part(0, 1)).shape[1]
        loss = partial(residuals.loss, reference)

        errors = without_padding(self.errors[member])
        solver = SolverState(*self.solvers[member].tolist())
        if not errors:
            solver = SolverState(first := loss(), first, FIRST_DAMPING)
            errors.append(first / variance)
        best, count = residuals.weights.clone(), ROWS_PER_WEIGHT * len(residuals.weights)
        while not (ending := why_done(errors, self.budget)):
            residuals.weights.copy_(self.weights[member])
            rows = samples.rows(f"step {state.spec.attempt}.{len(errors)}", count, features)
            solver = step(Sketch(residuals, rows), loss, solver)
            errors.append(solver.lowest / variance)
            self.weights[member] = residuals.weights
            self.errors[member, : len(errors)] = self.errors.new_tensor(errors)
            self.solvers[member] = self.solvers.new_tensor(solver)
            if errors[-1] < min(errors[-2], CLEAR_GAIN * errors[0]):
                best.copy_(residuals.weights)
            keep_weights(state, member, best)
            between_rounds()
        return FinishLog(errors=errors, ending=ending)
