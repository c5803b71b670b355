"""What a trial's stored curves say. Derived on reading, so a new tolerance needs no training."""

from typing import Any

import numpy as np

from study.results.causes import convergence
from study.results.horizons import Curve, horizon, sampled_horizon
from study.results.measures import CURVES
from study.settings.dotted import Settings
from study.store.formats import Measurements, Record

MIN_VARIANCE = 1e-10
MIN_VARIANCE_SHARE = 1e-4  # of the variance over positions 1..T


def ratio(error: Any, baseline: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.divide(error, baseline)


def nmse(curves: dict[str, Curve]) -> Curve:
    curve: Curve = ratio(curves["error"], curves["baseline"])
    return curve


def _horizon(measured: Measurements, T: int, tolerance: float) -> int:
    if "examples" in measured.test:
        return sampled_horizon(measured.test, measured.points, T, tolerance)
    return horizon(nmse(measured.test), measured.points, T, tolerance)


def outcome(record: Record, settings: Settings) -> dict[str, Any]:
    """The verdict and the measured columns of a trial's row."""
    row: dict[str, Any] = {
        "parameters": record.parameters,
        "train_seconds": record.train_seconds,
        "test_seconds": record.test_seconds,
        "attempts": record.attempts,
    }
    if record.census and record.teacher_kind is not None:
        row["sufficient_length"] = len(record.census.worst[record.teacher_kind]) + 1
    if record.diverged:
        return row | {"verdict": "diverged"}
    row |= {"validation_nmse": record.validation_nmse, "train_nmse": record.train_nmse}
    if (measured := record.measurements) is None:
        return row | {"rungs": record.rungs, "pruned_at": record.pruned_at}
    tolerance = settings["eval.tolerance"]
    T, length = settings["data.train_length"], settings["eval.length"]
    row |= _errors(measured, T) | measured.scores
    row["convergence"] = convergence(record, measured.fit["error"].sum(), row["fit_nmse"])
    row["horizon"] = _horizon(measured, T, tolerance)
    verdict = _verdict(measured, row, tolerance)
    if length < T + (settings["data.split"] == "length"):  # Nothing unseen was tested.
        fits = verdict in ("generalizes", "fits_only")
        return row | {"horizon": None, "verdict": None if fits else verdict}
    return row | {"verdict": verdict}


def _errors(measured: Measurements, T: int) -> dict[str, float]:
    fit, test = measured.fit, measured.test
    errors = {
        "fit_nmse": ratio(fit["error"].sum(), fit["baseline"].sum()),
        "extrapolation_nmse": nmse(test)[-1],
    }
    if measured.metric == "mse":
        errors["fit_mse"] = fit["error"].mean()
        errors["extrapolation_mse"] = test["error"][-1]
        errors["test_mse"] = test["error"].mean()
    if "accuracy" in test:
        errors["fit_accuracy"] = fit["accuracy"].mean()
        errors["extrapolation_accuracy"] = test["accuracy"][-1]
        if (unseen := test["accuracy"][measured.points > T]).size:
            errors["unseen_accuracy"] = unseen.mean()
    errors |= {name: test[name][-1] for name in CURVES if name in test}
    return {name: float(value) for name, value in errors.items()}


def _verdict(measured: Measurements, row: dict[str, Any], tolerance: float) -> str:
    floor = max(MIN_VARIANCE, MIN_VARIANCE_SHARE * measured.fit["baseline"].mean())
    if not floor <= measured.test["baseline"][-1] < np.inf:
        return "uninformative"
    if not row["fit_nmse"] <= tolerance:
        memorized = row["train_nmse"] is not None and row["train_nmse"] <= tolerance
        return "overfit" if memorized else "underfit"
    return "generalizes" if row["horizon"] == measured.points[-1] else "fits_only"
