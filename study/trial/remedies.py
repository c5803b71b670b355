"""The attempts of a learner that trains until it fits: which comes next, and which is kept.

Both follow from the logs of the earlier attempts alone, and so from training-length data.
"""

import math
from collections.abc import Sequence

from study.settings.kinds import AUTO
from study.settings.spec import Plan, Spec, attempt_steps
from study.store.formats import AttemptLog

# In the order in which they are tried, again and again. docs/until-fit.md has the experiment.
REMEDIES = ("more_steps", "lower_rate", "higher_rate", "curriculum", "new_draw")
LOWER_RATE, HIGHER_RATE = 1 / 3, 3.0  # as factors of `train.lr`
# A remedy goes on while each attempt cuts the lowest loss to this share. More steps must do better,
# as the lower rate that comes next loses nothing, and often gains more.
PROGRESS, PROGRESS_OF_MORE_STEPS = 0.9, 2 / 3
SETBACK = 1.25  # An attempt from the best weights is dropped at this factor of the lowest loss.


def next_plan(spec: Spec, logs: Sequence[AttemptLog], has_short: bool) -> Plan | None:
    """Return the plan of the next attempt, if any. `has_short` says if a curriculum can work."""
    train, last, taken = spec.train, logs[-1], sum(log.steps for log in logs)
    if last.ending == "fitted":
        more = round((train.overtrain - 1) * taken)
        return Plan(more, last.draw, last.rate, remedy=last.remedy) if more else None
    steps = min(attempt_steps(train.warmup), train.max_steps - taken)
    if _has_fitted(logs) or steps <= 0:
        return None
    best = next(log for log in reversed(logs) if log.kept)
    plan = Plan(steps, best.draw, best.rate, seeks_fit=True, remedy=last.remedy)
    drawn = plan._replace(draw=len(logs), rate=1.0, curriculum=train.curriculum is True)
    if best.ending == "diverged":  # No weights are left to train on.
        return drawn._replace(rate=last.rate * LOWER_RATE, remedy="lower_rate")
    if len(logs) > 1 and _goes_on(logs, attempt_steps(train.warmup)):
        return plan._replace(rate=last.rate)
    plans = {
        "more_steps": plan._replace(rate=1.0),
        "lower_rate": plan._replace(rate=LOWER_RATE),
        "higher_rate": plan._replace(rate=HIGHER_RATE),
        "curriculum": drawn._replace(curriculum=True),
        "new_draw": drawn,
    }
    order = [x for x in REMEDIES if x != "curriculum" or (has_short and train.curriculum == AUTO)]
    remedy = order[(order.index(last.remedy) + 1) % len(order)] if len(logs) > 1 else order[0]
    return plans[remedy]._replace(remedy=remedy)


def _goes_on(logs: Sequence[AttemptLog], whole: int) -> bool:
    """Return whether the remedy of the last attempt gets another. `whole` is an attempt's steps."""
    *earlier, last = logs
    if last.remedy == "more_steps":
        return last.kept and last.loss <= PROGRESS_OF_MORE_STEPS * _lowest(earlier)
    is_dropped_draw = last.draw == len(earlier) and not last.kept
    # It annealed early, and so was near a fit.
    nearly_fits = last.ending == "unfitted" and last.steps < whole and not is_dropped_draw
    return nearly_fits or (last.kept and last.loss <= PROGRESS * _lowest(earlier))


def is_kept(log: AttemptLog, earlier: Sequence[AttemptLog]) -> bool:
    """Return whether an attempt's weights take the place of the best so far.

    One that the budget cut short does not, so that a larger budget can go on from those weights.
    """
    if _has_fitted([*earlier, log]):  # After the fit, even a divergence is the result.
        return True
    if log.ending in ("cut", "diverged"):
        return _lowest(earlier) == math.inf
    is_new_draw = log.draw == len(earlier)
    return log.loss <= _lowest(earlier) * (1 if is_new_draw else SETBACK)


def _has_fitted(logs: Sequence[AttemptLog]) -> bool:
    return any(log.ending == "fitted" for log in logs)


def _lowest(logs: Sequence[AttemptLog]) -> float:
    return min((x.loss for x in logs if x.kept and x.ending != "diverged"), default=math.inf)
