"""Levenberg-Marquardt steps: one on a new sketch, or many on a fixed one."""

import math
from collections.abc import Callable
from typing import NamedTuple

from study.trial.least_squares.sketch import ROUNDING, LinearModel, Sketch

FIRST_DAMPING = 0.1  # μ, as a multiple of the loss
TRIES = 6  # values of the damping, on one Jacobian
EASE, STIFFEN = 10.0, 4.0  # factors on the damping, after a success and after a failure
# A step may raise the error to this many times the lowest so far. Spare units leave long, curved
# valleys, which steps that only go down follow too slowly.
UPHILL = 1000.0
HIGHEST_UPHILL = 0.5  # on a fixed sketch: beyond this normalized error, a step loses the whole fit


class SolverState(NamedTuple):
    error: float  # at the present weights
    lowest: float  # so far
    damping: float  # μ, as a multiple of the lowest error


def step(sketch: Sketch, error: Callable[[], float], now: SolverState) -> SolverState:
    """Take a step, judged by `error`: the loss on sequences that are not in the sketch."""
    model = LinearModel(sketch)
    damping = max(now.damping, ROUNDING * model.largest / now.lowest)
    for _ in range(TRIES):
        found = model.move(damping * now.lowest, error)
        if found < now.lowest:
            return SolverState(found, found, damping / EASE)
        if found < max(now.error, UPHILL * now.lowest):
            return SolverState(found, now.lowest, damping * math.sqrt(STIFFEN))
        damping *= STIFFEN
    sketch.weights.copy_(model.origin)
    return now._replace(damping=damping)


class Rules(NamedTuple):
    """How `minimize` proceeds. Its errors are normalized."""

    steps: int  # at most
    patience: int  # the steps in which the error must halve
    target: float
    plateau: float = math.inf  # Above this error, it need only fall by a tenth in those steps.
    # Weight decay of this many times the error, for weights of the usual norm. It
    # vanishes at an exact fit, and stops weights that would lower the error by growing without end.
    decay: float = 0.0
    decay_limit: float = math.inf  # A higher error gives no more decay than this one.
    uphill: float = 1.0  # as `UPHILL`
    damping: float = FIRST_DAMPING
    ease: float = EASE
    least_damping: float = ROUNDING  # of JᵀJ's largest entry. Less takes a slower factorization.


def minimize(sketch: Sketch, variance: float, rules: Rules, size: float) -> float:
    """Leave the weights at the lowest error that steps on one sketch reach, and return it.

    `variance` normalizes the error, and `size` is the usual norm of the weights.
    """
    weights, count = sketch.weights, sum(sketch.sizes)
    values = sketch.values()
    error = float(values.square().sum().nan_to_num(math.inf, math.inf))
    lowest, best, damping = [error], weights.clone(), rules.damping
    while rules.target * count * variance < lowest[-1] < math.inf and len(lowest) <= rules.steps:
        share = 0.9 if lowest[-1] > rules.plateau * count * variance else 0.5
        if len(lowest) > rules.patience and lowest[-1] > share * lowest[-1 - rules.patience]:
            break
        model = LinearModel(sketch, values)
        decay = rules.decay * min(error, rules.decay_limit * count * variance) / size**2
        damping = max(damping, rules.least_damping * model.largest * count / error)

        def objective(model: LinearModel = model, decay: float = decay) -> float:
            growth = (weights - model.origin) @ (weights + model.origin)
            return float(model.values().square().sum() + decay * growth)

        for _ in range(TRIES):
            found = model.move(damping * error / count, objective, decay)
            if found < max(
                error, min(rules.uphill * lowest[-1], HIGHEST_UPHILL * count * variance)
            ):
                damping *= 1 / rules.ease if found < error else math.sqrt(STIFFEN)
                values = model.values()
                error = float(values.square().sum())
                break
            damping *= STIFFEN
        else:
            weights.copy_(model.origin)
        if error < lowest[-1]:
            best.copy_(weights)
        lowest.append(min(error, lowest[-1]))
    weights.copy_(best)
    return lowest[-1] / count / variance
