"""What a trial's stored curves say. Derived on reading, so a new tolerance needs no training."""

from typing import Any

from study.results.causes import cause, convergence
from study.results.horizons import horizon, sampled_horizon
from study.results.measures import CURVES
from study.results.normalized import baseline, fit_nmse, informative, last_varying, mean, nmse
from study.settings.dotted import Settings
from study.settings.realizability import realizable
from study.store.formats import Failure, Measurements, Record


def _horizon(measured: Measurements, T: int, tolerance: float) -> int:
    if "examples" in measured.test:
        curves = measured.test | {"baseline": baseline(measured)}
        return sampled_horizon(curves, measured.points, T, tolerance)
    return horizon(nmse(measured), measured.points, T, tolerance)


def judged(settings: Settings, seed: int, stored: Record | Failure) -> dict[str, Any]:
    """A trial's row, but for its role and its settings."""
    row: dict[str, Any] = {"id": stored.id, "seed": seed, "realizable": realizable(settings)}
    if isinstance(stored, Failure):
        row |= {"verdict": "failed", "error": stored.cause}
    else:
        row |= outcome(stored, settings) | {"numerics": stored.numerics}
    return row | {"cause": cause(row)}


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
    row["horizon"] = None if measured.pooled else _horizon(measured, T, tolerance)
    verdict = _verdict(measured, row, T, tolerance)
    if length < T + (settings["data.split"] == "length") and not measured.pooled:
        fits = verdict in ("generalizes", "fits_only")  # Nothing unseen was tested.
        return row | {"horizon": None, "verdict": None if fits else verdict}
    return row | {"verdict": verdict}


def _errors(measured: Measurements, T: int) -> dict[str, float]:
    fit, test, last = measured.fit, measured.test, last_varying(measured, T)

    def final(name: str) -> float:
        return mean(test, name) if measured.pooled else test[name][last]

    errors = {"fit_nmse": fit_nmse(measured), "extrapolation_nmse": nmse(measured)[last]}
    if measured.pooled:
        errors["extrapolation_nmse"] = (
            final("error") / baseline(measured)[0]
        )  # All lengths share it.
    if measured.metric == "mse":
        errors["fit_mse"] = mean(fit, "error")
        errors["extrapolation_mse"] = final("error")
        errors["test_mse"] = mean(test, "error")
    if "accuracy" in test:
        errors["fit_accuracy"] = mean(fit, "accuracy")
        errors["extrapolation_accuracy"] = final("accuracy")
        if (unseen := (measured.points > T) | measured.pooled).any():
            errors["unseen_accuracy"] = mean(test, "accuracy", unseen)
    errors |= {name: final(name) for name in CURVES if name in test}
    return {name: float(value) for name, value in errors.items()}


def _verdict(measured: Measurements, row: dict[str, Any], T: int, tolerance: float) -> str:
    if not informative(measured, T):
        return "uninformative"
    if not row["fit_nmse"] <= tolerance:
        memorized = row["train_nmse"] is not None and row["train_nmse"] <= tolerance
        return "overfit" if memorized else "underfit"
    if measured.pooled:
        return "generalizes" if row["extrapolation_nmse"] <= tolerance else "fits_only"
    return "generalizes" if row["horizon"] == measured.points[-1] else "fits_only"
