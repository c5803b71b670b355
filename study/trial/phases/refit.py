"""The phase that gives a learner new starts, where a descent leads to no exact fit.

Deep sigmoid teachers have labels that vary 1e5 times less in some directions than in others. A
descent ignores those directions, and settles where the units that serve them are wrong. So a refit
takes Levenberg-Marquardt steps from small weights, with the errors whitened.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from data import Batch
from study.settings.sections.train import EXACT_NMSE
from study.settings.spec import Spec
from study.store.formats import FinishLog
from study.trial.least_squares.samples import variance_of
from study.trial.least_squares.sketch import Sketch
from study.trial.least_squares.steps import UPHILL, Rules, minimize
from study.trial.phases.finish import (
    CLEAR_GAIN,
    keep_weights,
    member_problem,
    why_done,
    without_padding,
)
from study.trial.phases.phase import Phase
from study.trial.state import State
from study.trial.user_code.python_state.changes import with_few_rollbacks

ROWS_PER_WEIGHT = 3
# A refit starts from this share of the best one so far, plus Gaussian noise of this deviation.
KEPT, NOISE = 0.5, 0.2
SERIES = 10  # refits after which the best one is forgotten, as it may lead only back to itself
LEAST_VARIANCE = 1e-10  # of the mean: no direction of the labels counts as if it had less
_RULES = Rules(
    steps=400,
    patience=20,
    target=1e-26,
    decay=1.0,
    decay_limit=1e-3,
    uphill=UPHILL,
    least_damping=1e-26,
)


def whitening(batch: Batch) -> Tensor:
    """Return the matrix that spreads the labels' variance evenly over their directions."""
    centred = batch.scored(batch.labels - batch.labels.mean(3, keepdim=True))[0].flatten(1)
    variances, directions = torch.linalg.eigh(centred @ centred.T)
    shares = (variances / variances.mean()).nan_to_num(1).clamp(min=LEAST_VARIANCE)
    whitened: Tensor = directions * shares.rsqrt() @ directions.T
    return whitened


class Refit(Phase):
    """Refits for one member after another, whose finish was not exact. A round is one refit."""

    precision = torch.float64

    @staticmethod
    def applies_to(spec: Spec) -> bool:
        return spec.train.refits > 0 and spec.attempt == 0 and not spec.tuning

    def __init__(self, state: State, warn: Callable[[str], None]) -> None:
        super().__init__(state, warn)
        train, count = state.spec.train, sum(x[0].numel() for x in state.trained_weights())
        # By member: the errors of its finish, and its lowest after each refit. The rest are NaN.
        self.finished, self.errors = (
            torch.full((state.size, n), torch.nan, dtype=torch.float64)
            for n in (train.finish_steps + 1, train.refits)
        )
        for row, fields in zip(self.finished, state.record_fields, strict=True):
            errors = fields["finish"].errors if "finish" in fields else []
            row[: len(errors)] = row.new_tensor(errors)
        # The refit of this series with the lowest whitened error, and that error.
        self.best = torch.zeros(state.size, count, dtype=torch.float64, device=state.device)
        self.lowest = torch.full((state.size,), torch.inf, dtype=torch.float64)
        self.parts |= {
            name: getattr(self, name) for name in ("finished", "errors", "best", "lowest")
        }

    def run(self, between_rounds: Callable[[], None]) -> None:
        state = self.state
        for member in state.history.running.nonzero().flatten().tolist():
            log = FinishLog(errors=[], ending="skipped")
            if finished := without_padding(self.finished[member]):
                with with_few_rollbacks(state.learner):
                    self._refit(member, finished[-1], between_rounds)
                # Only gains are logged, as a flat end would make the finish seem to have stalled.
                lowest = dict.fromkeys(without_padding(self.errors[member]))
                errors = finished + [error for error in lowest if error < finished[-1]]
                exact = errors[-1] <= EXACT_NMSE
                ending = "exact" if exact else why_done(finished, state.spec.train.finish_steps)
                assert ending
                log = FinishLog(errors=errors, ending=ending)
            state.record_fields[member]["finish"] = log
        state.history.scalars["refits"] = (~self.errors.isnan()).sum(1)

    def _refit(self, member: int, finished: float, between_rounds: Callable[[], None]) -> None:
        """Make the refits that are left, for a member whose finish ended at that error."""
        state, errors = self.state, [finished, *without_padding(self.errors[member])]
        residuals, samples = member_problem(state, member)
        reference, weights = samples.reference(), residuals.weights
        variance, features = variance_of(reference[0]), residuals(reference[0].part(0, 1)).shape[1]
        for number in range(len(errors) - 1, state.spec.train.refits):
            if errors[-1] <= EXACT_NMSE:
                break
            name = f"refit {number}"
            if number % SERIES == 0:
                self.best[member], self.lowest[member] = 0, torch.inf
            noise = state.streams(name, [state.seeds[member]]).normal(len(weights))[0]
            weights.copy_(KEPT * self.best[member] + NOISE * noise)
            sketch = Sketch(residuals, samples.rows(name, ROWS_PER_WEIGHT * len(weights), features))
            residuals.whitening = whitening(reference[0])
            whitened = minimize(sketch, variance, _RULES, size=len(weights) ** 0.5 / 2)
            if whitened < self.lowest[member]:
                self.best[member], self.lowest[member] = weights, whitened
            residuals.whitening = None
            if gains := (error := residuals.loss(reference) / variance) < CLEAR_GAIN * errors[-1]:
                keep_weights(state, member, weights)
            errors.append(error if gains else errors[-1])
            self.errors[member, number] = errors[-1]
            between_rounds()
