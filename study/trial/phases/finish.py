"""The phase that takes a nearly exact learner to an exact one, in float64."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from data.meters import label_variance
from models import Learner
from models.adapter import Adapter, BrokenRule, penalty_of
from models.stacking import member_of
from study.settings.training import EXACT_NMSE, MAX_FINISHED, PATIENCE
from study.store.formats import FinishLog
from study.trial.checkpointing import Live
from study.trial.least_squares.marquardt import Sketch, Standing, step
from study.trial.least_squares.residuals import Residuals
from study.trial.least_squares.samples import Samples
from study.trial.phases.phase import Phase
from study.trial.state import State
from study.trial.user_code.python_state.isolation import held_fixed

ROWS_PER_WEIGHT = 2
FIRST_DAMPING = 0.1  # μ, as a multiple of the loss
# The errors below are normalized, and on the training data.
TARGET = 1e-29  # Rounding leaves about 1e-31. A long test can magnify what is left by 1e12.
FAR = 1e-2  # above it, no exact fit is near
AMPLE = 1e-20  # below it, a fit is not worth much more time
LITTLE_PATIENCE = 2  # steps in which the error must halve, above the one and below the other
# New weights are kept only with less than this share of the old error. A smaller gain may be the
# luck of the sample.
CLEAR_GAIN = 0.95


def ending(errors: list[float], budget: int) -> Literal["exact", "stalled", "unfinished"] | None:
    """From the lowest error at the start and after each step. None if the finish goes on."""
    last = errors[-1]
    patience = PATIENCE if AMPLE < last < FAR else LITTLE_PATIENCE
    stuck = math.isinf(last) or (len(errors) > patience and last > errors[-1 - patience] / 2)
    if not (last <= TARGET or stuck or len(errors) > budget):
        return None
    return "exact" if last <= EXACT_NMSE else "stalled" if stuck else "unfinished"


def check_finishable(learner: Learner) -> None:
    if isinstance(learner, Adapter) and penalty_of(learner.module):
        raise BrokenRule(
            "the exact finish lowers only the squared error, and would drop its penalty(); set "
            "train.recipe to quick"
        )


class Finish(Phase):
    """Finishes one member after another. A round is one step of one member."""

    precision = torch.float64

    def __init__(self, state: State, warn: Callable[[str], None]) -> None:
        super().__init__(state, warn)
        check_finishable(state.learner)
        self.budget = state.spec.train.finish_steps
        # The state holds each member's best weights. Steps go on from these, which may be worse.
        self.weights = torch.cat([x.reshape(state.size, -1) for x in state.trained()], 1)
        self.errors = torch.full((state.size, self.budget + 1), torch.nan, dtype=torch.float64)
        self.standings = torch.zeros(state.size, len(Standing._fields), dtype=torch.float64)
        own = {"weights": self.weights, "errors": self.errors, "standings": self.standings}
        self.parts["finish"] = Live(own)

    def run(self, pause: Callable[[], None]) -> None:
        state = self.state
        for member in range(state.size):
            if self.weights.shape[1] > MAX_FINISHED:
                state.finishes[member] = FinishLog(errors=[], ending="skipped")
            else:
                with held_fixed(state.learner):
                    state.finishes[member] = self._finish(member, pause)

    def _finish(self, member: int, pause: Callable[[], None]) -> FinishLog:
        state = self.state
        task, learner, _ = state.members(slice(member, member + 1))
        probe = state.probe and member_of(state.probe, member, state.size)
        residuals = Residuals(learner, probe, state.spec.train.hidden_weight)
        samples = Samples(state, member, task)
        yardstick = samples.yardstick()
        variance = float(label_variance(yardstick[0].scored(yardstick[0].labels))) or 1.0
        features = residuals(yardstick[0].part(0, 1)).shape[1]

        def loss() -> float:
            return residuals.loss(yardstick)

        errors = [x for x in self.errors[member].tolist() if not math.isnan(x)]
        now = Standing(*self.standings[member].tolist())
        if not errors:
            now = Standing(first := loss(), first, FIRST_DAMPING)
            errors.append(first / variance)
        best = residuals.weights.clone()
        while not (end := ending(errors, self.budget)):
            residuals.weights.copy_(self.weights[member])
            name, count = f"step {state.spec.attempt}.{len(errors)}", ROWS_PER_WEIGHT * len(best)
            now = step(Sketch(residuals, samples.rows(name, count, features)), loss, now)
            errors.append(now.lowest / variance)
            self.weights[member] = residuals.weights
            if errors[-1] < min(errors[-2], CLEAR_GAIN * errors[0]):
                best.copy_(residuals.weights)
            self._keep(member, best, errors, now)
            pause()
        return FinishLog(errors=errors, ending=end)

    def _keep(self, member: int, best: Tensor, errors: list[float], now: Standing) -> None:
        rows = [x[member] for x in self.state.trained()]
        for row, part in zip(rows, best.split([row.numel() for row in rows]), strict=True):
            row.copy_(part.view_as(row))
        self.errors[member, : len(errors)] = self.errors.new_tensor(errors)
        self.standings[member] = self.standings.new_tensor(now)
