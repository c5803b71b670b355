"""What a trial's stored curves say. Derived on reading, so a new tolerance needs no training."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from study.settings.catalog import Settings
from study.store.formats import Measurements, Record

Curve = NDArray[np.float64]

VERDICTS = (  # best first
    "generalizes",
    "fits_only",
    "underfit",
    "overfit",
    "uninformative",
    "diverged",
    "failed",
)
MIN_VARIANCE = 1e-10
MIN_VARIANCE_SHARE = 1e-4  # of the variance over positions 1..T


def ratio(error: Any, baseline: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.divide(error, baseline)


def nmse(curves: dict[str, Curve]) -> Curve:
    curve: Curve = ratio(curves["error"], curves["baseline"])
    return curve


def horizon(curve: Curve, T: int, tolerance: float) -> int:
    """The last position L with the curve within tolerance at all of T..L; 0 if it is not at T."""
    misses = np.flatnonzero(~(curve[T - 1 :] <= tolerance))
    if not misses.size:
        return len(curve)
    return T - 1 + int(misses[0]) if misses[0] else 0


def outcome(record: Record, settings: Settings) -> dict[str, Any]:
    """The verdict and the measured columns of a trial's row."""
    row: dict[str, Any] = {
        "parameters": record.parameters,
        "train_seconds": record.train_seconds,
        "test_seconds": record.test_seconds,
    }
    if record.diverged:
        return row | {"verdict": "diverged"}
    row |= {"validation_nmse": record.validation_nmse, "train_nmse": record.train_nmse}
    if (measured := record.measurements) is None:
        return row | {"rungs": record.rungs, "pruned_at": record.pruned_at}
    row |= _errors(measured) | measured.scores
    tolerance = settings["eval.tolerance"]
    T, length = settings["data.train_length"], settings["eval.length"]
    row["horizon"] = horizon(nmse(measured.test), T, tolerance)
    verdict = _verdict(measured, row, tolerance)
    if length < T + (settings["data.split"] == "length"):  # Nothing unseen was tested.
        return row | {"horizon": None, "verdict": None if verdict in VERDICTS[:2] else verdict}
    return row | {"verdict": verdict}


def _errors(measured: Measurements) -> dict[str, float]:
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
        if (unseen := test["accuracy"][len(fit["error"]) :]).size:
            errors["unseen_accuracy"] = unseen.mean()
    if "gap_share" in test:
        errors["gap_share"] = test["gap_share"][-1]
    return {name: float(value) for name, value in errors.items()}


def _verdict(measured: Measurements, row: dict[str, Any], tolerance: float) -> str:
    floor = max(MIN_VARIANCE, MIN_VARIANCE_SHARE * measured.fit["baseline"].mean())
    if not floor <= measured.test["baseline"][-1] < np.inf:
        return "uninformative"
    if not row["fit_nmse"] <= tolerance:
        memorized = row["train_nmse"] is not None and row["train_nmse"] <= tolerance
        return "overfit" if memorized else "underfit"
    return "generalizes" if row["horizon"] == len(measured.test["error"]) else "fits_only"
