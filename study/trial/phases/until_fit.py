"""Annealing and stopping each member of a stack once it fits the training lengths."""

import math

import torch
from torch import Tensor

from study.settings.spec import attempt_steps
from study.trial.evaluations.validation import fit_check_nmse
from study.trial.phases.callbacks import Callback, short_steps
from study.trial.phases.optimizers import AdamW
from study.trial.state import State, Stop

CHECK_EVERY = 100  # steps; a multiple of a round
ANNEAL = 1 / 4  # of an attempt's steps
# The sizes of the two checks, as the mistakes that the tolerance would allow in them.
QUICK, THOROUGH = 1.25, 20
# These three are multiples of the tolerance.
NEAR = 3  # From here, the first attempt's anneal is likely to remove the rest of the error.
MARGIN = 0.5  # Up to here, an error is safely within the tolerance.
HOPELESS = 10  # Above this in a quick check, no thorough one is made.


class UntilFit(Callback):
    """A callback that holds each member's rate until it is near a fit, and then anneals it.

    A member that never passes anneals at the end of the attempt. A thorough check after the anneal
    says whether it fits. Nothing here reads `train.max_steps`, so a learner with a larger budget
    takes the same steps, and then more.
    """

    def __init__(self, state: State, optimizer: AdamW) -> None:
        super().__init__(state)
        self.optimizer, self.tolerance = optimizer, state.spec.train.fit_tolerance
        spec, whole = state.spec, attempt_steps(state.spec.train.warmup)
        # A later attempt may start close to a fit, and needs some steps to get any closer.
        least = round(whole * ANNEAL) if spec.attempt else spec.train.warmup
        self.earliest = max(least, short_steps(spec) + 1)  # the first step that may start an anneal
        # By member: the steps at which its anneal starts and ends.
        self.starts = torch.full((state.size,), round(whole * (1 - ANNEAL)))
        self.ends = torch.full((state.size,), whole)
        self.parts |= {"starts": self.starts, "ends": self.ends}

    def before_round(self) -> None:
        left = (self.ends - self.state.history.step) / (self.ends - self.starts)
        self.optimizer.scale_rates(left.clamp(0, 1))

    def after_round(self, done: float) -> None:
        history, spec = self.state.history, self.state.spec
        holding = history.running & (history.step < self.starts) & (history.step >= self.earliest)
        ending = history.running & (history.step == self.ends)
        if history.step % CHECK_EVERY or not (holding | ending).any():
            return
        quick, is_first = self._error(QUICK), spec.attempt == 0
        passed, close = holding & (quick <= (NEAR if is_first else 1)), ending & (quick <= HOPELESS)
        history.stop(ending, Stop.UNFITTED)
        # A later attempt must not anneal again on a lucky sample.
        if close.any() or (passed.any() and not is_first):
            thorough = self._error(THOROUGH)
            history.stop(close & (thorough <= MARGIN), Stop.FITTED)
            passed &= (thorough <= 1) | is_first
        checks = math.ceil(history.step * ANNEAL / (1 - ANNEAL) / CHECK_EVERY)
        self.starts[passed], self.ends[passed] = history.step, history.step + checks * CHECK_EVERY

    def _error(self, mistakes: float) -> Tensor:
        """Return each member's error, as a multiple of the tolerance, in a check of that size."""
        return fit_check_nmse(self.state, math.ceil(mistakes / self.tolerance)) / self.tolerance
