"""The search for an exact fit that disagrees with the trained learner beyond T.

A try solves the training equations together with one more, which sets the disagreement at one new
position. It cannot reach the test. docs/exact.md gives the reasons for its rules.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from study.settings.sections.train import NEAR_NMSE, SOLVED_NMSE
from study.store.formats import WorstFit
from study.trial.least_squares.sketch import Sketch
from study.trial.least_squares.steps import Rules, minimize
from study.trial.saved_weights import load_other_fit
from study.trial.worst_fit.exact_fit import ExactFit

ROWS_PER_WEIGHT = 1.5
SEQUENCES = 128  # on which the disagreement is measured
# Errors and disagreements are normalized by the variance of the labels.
WANTED, WIDE = 0.03, 0.3  # the disagreement of a try, and the least to which a solution is widened
WEIGHT = 0.003  # of its equation. A heavier one drags the weights away from all exact fits.
UNMOVED = WEIGHT * WANTED  # the error of the equations at the trained weights
PROMISING = UNMOVED / 100
# A try starts from a share of some weights, plus noise of a share of the trained ones' usual size.
FROM_TRAINED = [(0.7, 0.7), (1.0, 0.15), (0.85, 0.4), (0.7, 0.7)]
FROM_PROMISING = 0.8, 0.3
MOST_TRIES, MOST_UNPROMISING = 16, len(FROM_TRAINED)
_TRY = Rules(
    steps=100,
    patience=6,
    target=SOLVED_NMSE / 10,
    plateau=PROMISING,
    decay=25.0,
    decay_limit=UNMOVED / 1000,
    damping=10.0,
    ease=5.0,
)
_WIDENING = _TRY._replace(steps=40, decay=1.0)
# Without decay, growing weights can come ever closer to a fit that they never reach.
_APPROACH = _TRY._replace(steps=20, decay=0.0, target=NEAR_NMSE / 10)


class Probe:
    """Sequences beyond T, with the trained learner's outputs."""

    def __init__(self, fit: ExactFit, name: str, length: int) -> None:
        self.learner, self.batch = fit.state.learner, fit.unlabelled(name, length, SEQUENCES)
        self.variances = self.batch.labels.var(3).mean((0, 1)).clamp(min=fit.variance)

    def disagreements(self) -> Tensor:
        """Return the normalized distance of the present outputs from those, by position."""
        change: Tensor = self.learner(self.batch.tokens).y - self.batch.labels
        return change.square().mean((0, 1, 3)) / self.variances


class Disagreeing(Sketch):
    """The training equations, and one that sets the disagreement at one position."""

    def __init__(self, fit: ExactFit, name: str, position: int, wanted: float) -> None:
        count = math.ceil(ROWS_PER_WEIGHT * len(fit.weights))
        super().__init__(fit.residuals, fit.samples.rows(name, count, fit.features))
        self.wanted, self.scale = wanted, math.sqrt(WEIGHT * count * fit.variance)
        self.probe = Probe(fit, "the disagreement", position)

    def _last(self) -> Tensor:
        disagreement = self.probe.disagreements()[-1]
        return self.scale * (disagreement.sqrt() - math.sqrt(self.wanted))

    @torch.no_grad()
    def values(self) -> Tensor:
        return torch.cat([super().values(), self._last()[None]])

    def jacobian(self) -> Tensor:
        return torch.cat([super().jacobian(), self.residuals.gradient(self._last)[None]])


class Search:
    """The tries for one learner, which go on from those in `log` and are added to it."""

    def __init__(self, fit: ExactFit, log: WorstFit) -> None:
        self.fit, self.log = fit, log
        # Where no direction is free, a spare unit that is switched on can act at T + 1.
        self.position = log.directions.first_moved or min(fit.T + 1, log.directions.length)

    def tries(self) -> Iterator[None]:
        """Make the tries that are left, and yield after each."""
        fit, log = self.fit, self.log
        while (lowest := min(log.tries, default=math.inf)) > SOLVED_NMSE:
            unpromising = sum(error > PROMISING for error in log.tries)
            if len(log.tries) == MOST_TRIES or unpromising == MOST_UNPROMISING:
                return
            promising, name = lowest <= PROMISING, f"try {len(log.tries)}"
            kept, noise = FROM_PROMISING if promising else FROM_TRAINED[len(log.tries)]
            start = kept * (self._best() if promising else fit.trained)
            draws = fit.state.streams(name).normal(len(start))[0]
            start += noise * fit.norm / len(start) ** 0.5 * draws
            log.tries.append(error := self._solve(name, start, WANTED, _TRY))
            if error < lowest:
                log.best = self.fit.present()
            yield

    def conclude(self, tolerance: float) -> None:
        """Widen an exact fit's disagreement. Keep any other only if it can come near to exact."""
        log, lowest = self.log, min(self.log.tries)
        if lowest <= SOLVED_NMSE:
            probe = Probe(self.fit, "widening", log.directions.length)
            best = self._best()
            wide = max(WIDE, 2 * tolerance)
            narrow = (probe.disagreements() < wide).all()
            if narrow and self._solve("widening", best, wide, _WIDENING) <= SOLVED_NMSE:
                log.best = self.fit.present()
        elif lowest > UNMOVED / 2:
            log.best = None
        elif lowest > NEAR_NMSE:
            near = self._solve("approach", self._best(), WANTED, _APPROACH) <= NEAR_NMSE
            log.best = self.fit.present() if near else None

    def _solve(self, name: str, start: Tensor, wanted: float, rules: Rules) -> float:
        """Return the error of the equations, or that of the fit on fresh sequences if higher."""
        fit, sketch = self.fit, Disagreeing(self.fit, name, self.position, wanted)
        fit.weights.copy_(start)
        error = minimize(sketch, fit.variance, rules, size=fit.norm)
        return max(error, fit.error())

    def _best(self) -> Tensor:
        """Give the learner the weights of the best try, and return a copy of them."""
        assert self.log.best
        load_other_fit(self.fit.state, self.log.best)
        return self.fit.weights.clone()
