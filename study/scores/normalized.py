"""Normalized errors, also where labels are constant and so have no variance to divide by."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from study.scores.horizons import Curve
from study.store.formats import Measurements

ROUNDING = 1e-12  # of the variance elsewhere: float32 leaves less than this in a constant label
LUCK = 1e-3  # the highest chance that a fixed answer may have of an extrapolation error of 0
MIN_VARIANCE = 1e-10
MIN_VARIANCE_SHARE = 1e-4  # of the variance over positions 1..T


def ratio(error: Any, baseline: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.divide(error, baseline)


def _constant(measured: Measurements) -> NDArray[np.bool_]:
    """Return where the test's labels are constant. Fading ones are not, until they reach zero."""
    variance = measured.test["baseline"]
    from_here_on = np.fmax.accumulate(variance[::-1])[::-1]
    return np.asarray(variance <= ROUNDING * np.fmin(from_here_on, measured.fit["baseline"].mean()))


def _own_baseline(curves: dict[str, Curve]) -> Curve:
    """Return the true baseline: 0 at a length with only one answer, where exact match stores 1."""
    return curves["baseline"] * (curves["chance"] < 1 if "examples" in curves else 1)


def _usual_baseline(measured: Measurements) -> float:
    """Return the baseline that stands in where labels are constant.

    It is the mean up to T where they vary, or the first after T, or that of all lengths, or 1.
    """
    fit, test = _own_baseline(measured.fit), _own_baseline(measured.test)
    if fit.any():
        return float(fit[fit > ROUNDING * fit.mean()].mean()) if np.isfinite(fit).all() else np.nan
    return float(next(iter(test[test > 0]), 1 - measured.overall_chance or 1.0))


def baseline(measured: Measurements) -> Curve:
    """Return the test's baseline by point, with the usual one wherever the label is constant."""
    own = _own_baseline(measured.test)
    return np.where(_constant(measured) | (own == 0), _usual_baseline(measured), own)


def nmse(measured: Measurements) -> Curve:
    """Return the test's normalized error by point."""
    return np.asarray(ratio(measured.test["error"], baseline(measured)))


def mean(curves: dict[str, Curve], name: str, where: Any = slice(None)) -> float:
    """Average a curve over its points, each weighed by the size of its first sample."""
    weights = curves.get("weight", curves.get("examples", np.zeros(0)))
    if name == "token_accuracy":
        weights = curves["tokens"] * weights / curves["examples"]
    values = curves[name][where]
    return float(np.average(values, weights=weights[where] if np.any(weights) else None))


def fit_baseline(measured: Measurements) -> float:
    fit = measured.fit | {"baseline": _own_baseline(measured.fit)}
    return mean(fit, "baseline") or _usual_baseline(measured)


def fit_nmse(measured: Measurements) -> float:
    return float(ratio(mean(measured.fit, "error"), fit_baseline(measured)))


def final_points(measured: Measurements, T: int) -> slice:
    """Return the points of the test over which extrapolation is read.

    That is the last one, unless a fixed answer could be right throughout there, as at a length with
    only one answer or with very few examples. It then takes in the unseen lengths before it.
    """
    if measured.pooled:
        return slice(None)
    if "examples" not in measured.test:
        return slice(last := _last_varying(measured, T), last + 1)
    chance, examples = measured.test["chance"][::-1], measured.test["examples"][::-1]
    needed = 1 + int((np.cumprod(chance**examples) > LUCK).sum())
    fewest = 2 if chance[0] == 1 else 1  # One length cannot show that a single answer was learned.
    return slice(-min(needed, max(fewest, int((measured.points > T).sum()))), None)


def _last_varying(measured: Measurements, T: int) -> int:
    """Return the last point whose label varies, as a constant one would flatter the learner."""
    varying = np.flatnonzero(~_constant(measured) & (measured.points > T))
    return int(varying[-1]) if varying.size else len(measured.points) - 1


def informative(measured: Measurements, T: int) -> bool:
    """Return whether the labels vary at the test's end, or pause there no longer than before."""
    if "examples" in measured.test:
        return bool(_own_baseline(measured.test).any() or measured.overall_chance < 1)
    last, constant = _last_varying(measured, T), _constant(measured)
    pauses = np.diff(np.flatnonzero(~constant), prepend=-1) - 1
    if len(constant) - 1 - last > pauses.max(initial=0) or not _own_baseline(measured.test).any():
        return False
    floor = max(MIN_VARIANCE, MIN_VARIANCE_SHARE * measured.fit["baseline"].mean())
    return bool(floor <= measured.test["baseline"][last] < np.inf)
