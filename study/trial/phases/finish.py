"""The phase that takes a nearly exact learner to an exact one, in float64."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from data import Batch, Task
from data.meters import label_variance
from data.training_data import TrainingSet
from models import Learner
from models.stacking import copy_member
from models.user_model.adapter import Adapter, BrokenRule, penalty_method
from study.settings.estimates import FINISH_CHUNK
from study.settings.sections.train import EXACT_NMSE, MAX_FINISHED, PATIENCE
from study.settings.spec import Spec
from study.store.formats import FinishLog
from study.trial.phases.least_squares import Residuals, Sketch, SolverState
from study.trial.phases.phase import Phase
from study.trial.state import State
from study.trial.user_code.python_state.changes import with_few_rollbacks

ROWS_PER_WEIGHT = 2
REFERENCE_SEQUENCES = 512  # where the data are endless
FIRST_DAMPING = 0.1  # μ, as a multiple of the loss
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
        task, learner, _ = state.members(slice(member, member + 1))
        probe = state.probe and copy_member(state.probe, member, state.size)
        residuals = Residuals(learner, probe, state.spec.train.hidden_weight)
        samples = Samples(state, member, task)
        reference = samples.reference()
        variance = float(label_variance(reference[0].scored(reference[0].labels))) or 1.0
        features = residuals(reference[0].part(0, 1)).shape[1]
        loss = partial(residuals.loss, reference)

        errors = [x for x in self.errors[member].tolist() if not math.isnan(x)]
        solver = SolverState(*self.solvers[member].tolist())
        if not errors:
            solver = SolverState(first := loss(), first, FIRST_DAMPING)
            errors.append(first / variance)
        best, count = residuals.weights.clone(), ROWS_PER_WEIGHT * len(residuals.weights)
        while not (ending := why_done(errors, self.budget)):
            residuals.weights.copy_(self.weights[member])
            rows = samples.rows(f"step {state.spec.attempt}.{len(errors)}", count, features)
            solver = Sketch(residuals, rows).step(loss, solver)
            errors.append(solver.lowest / variance)
            self.weights[member] = residuals.weights
            self.errors[member, : len(errors)] = self.errors.new_tensor(errors)
            self.solvers[member] = self.solvers.new_tensor(solver)
            if errors[-1] < min(errors[-2], CLEAR_GAIN * errors[0]):
                best.copy_(residuals.weights)
            kept = [x[member] for x in state.trained_weights()]
            for x, part in zip(kept, best.split([x.numel() for x in kept]), strict=True):
                x.copy_(part.view_as(x))
            between_rounds()
        return FinishLog(errors=errors, ending=ending)


class Samples:
    """Draws of a member's training data. Labels keep their noise, and a finite set is never left.

    Each draw has a stream of its own, so that a checkpoint need not hold any.
    """

    def __init__(self, state: State, member: int, task: Task) -> None:
        self.state, self.spec, self.task = state, state.specs[member], task
        self.finite: Batch | None = None
        if self.spec.data.train_size and isinstance(source := state.training_data, TrainingSet):
            self.finite = Batch._make(None if x is None else x[member, None] for x in source.all)

    def reference(self) -> list[Batch]:
        """Return the sequences that judge every step and attempt. A finite set serves whole."""
        if self.finite is None:
            return self._draw("yardstick", REFERENCE_SEQUENCES)
        starts = range(0, self.finite.tokens.shape[3], FINISH_CHUNK)
        return [self.finite.part(start, start + FINISH_CHUNK) for start in starts]

    def rows(self, name: str, count: int, features: int) -> list[tuple[Batch, Tensor]]:
        """Return sequences, each with a direction of ±1 among its residuals."""
        streams = self.state.streams(f"directions of {name}", [self.spec.seed])
        return [
            (batch, streams.uniform(features, *batch.labels.shape[2:]).round_().mul_(2).sub_(1))
            for batch in self._draw(name, count)
        ]

    def _draw(self, name: str, count: int) -> list[Batch]:
        counts = [min(FINISH_CHUNK, count - start) for start in range(0, count, FINISH_CHUNK)]
        if self.finite is None:
            source = self.state.training_stream(self.task, [self.spec], f" for {name}")
            return list(map(source.next, counts))
        streams = self.state.streams(f"picks of {name}", [self.spec.seed])
        size = self.finite.tokens.shape[3]
        return [self.finite.picked(streams.integers(size, n)[0]) for n in counts]
