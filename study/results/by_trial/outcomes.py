"""What a trial's stored curves say. Derived on reading, so a new tolerance needs no training."""

from typing import Any

from study.results.by_trial.causes import cause, convergence
from study.results.by_trial.columns import CURVES
from study.scores.horizons import horizon, pooled_horizon
from study.scores.normalized import baseline, final_points, fit_nmse, informative, mean, nmse, ratio
from study.scores.sampling import counts_mistakes, undecided
from study.settings.datasets.cells import fits_on_training
from study.settings.dotted import Settings
from study.settings.realizability import realizable
from study.store.formats import Failure, Measurements, Record


def _horizon(measured: Measurements, settings: Settings) -> int:
    """A data set is tested whole, so its counts stand as they are. A sample may await more."""
    T, tolerance = settings["data.train_length"], settings["eval.tolerance"]
    sampled = "examples" in measured.test and "data.file" not in settings
    if sampled and undecided(measured, T, [tolerance]).points:
        curves = measured.test | {"baseline": baseline(measured)}
        return pooled_horizon(curves, measured.points, T, tolerance)
    return horizon(nmse(measured), measured.points, T, tolerance)


def judged(settings: Settings, seed: int, stored: Record | Failure) -> dict[str, Any]:
    """A trial's row, but for its role and its settings."""
    row: dict[str, Any] = {"id": stored.id, "seed": seed, "realizable": realizable(settings)}
    if isinstance(stored, Failure):
        row |= {"verdict": "failed", "error": stored.cause}
        return row | {"cause": cause(row, settings, None)}
    row |= outcome(stored, settings) | {"numerics": stored.numerics, "code": stored.code}
    row["processor"] = stored.host.get("processor")
    return row | {"cause": cause(row, settings, stored)}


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
    row["convergence"] = convergence(record, row["fit_nmse"], tolerance)
    if counts_mistakes(measured):
        row["decided"] = not undecided(measured, T, [tolerance])
    row["horizon"] = None if measured.pooled else _horizon(measured, settings)
    verdict = _for_data_set(_verdict(measured, row, T, tolerance), settings)
    if length < T + (settings["data.split"] == "length") and not measured.pooled:
        fits = verdict in ("generalizes", "fits_only")  # Nothing unseen was tested.
        return row | {"horizon": None, "verdict": None if fits else verdict}
    return row | {"verdict": verdict}


def _errors(measured: Measurements, T: int) -> dict[str, float]:
    fit, test, last = measured.fit, measured.test, final_points(measured, T)

    def final(name: str) -> float:
        return mean(test, name, last)

    usual = mean(test | {"baseline": baseline(measured)}, "baseline", last)
    errors = {"fit_nmse": fit_nmse(measured), "extrapolation_nmse": ratio(final("error"), usual)}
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
    verdict = _by_errors(measured, row, tolerance)
    # A wrong answer is a mistake even where all answers are the same.
    has_mistakes = "examples" in measured.test and verdict != "generalizes"
    return verdict if has_mistakes or informative(measured, T) else "uninformative"


def _for_data_set(verdict: str, settings: Settings) -> str:
    """Return the verdict without any claim about new examples that were not new."""
    if verdict == "overfit" and fits_on_training(settings):
        return "underfit"
    return "contaminated" if verdict == "generalizes" and settings.get("eval.overlap") else verdict


def _by_errors(measured: Measurements, row: dict[str, Any], tolerance: float) -> str:
    if not row["fit_nmse"] <= tolerance:
        memorized = row["train_nmse"] is not None and row["train_nmse"] <= tolerance
        return "overfit" if memorized else "underfit"
    if measured.pooled:
        return "generalizes" if row["extrapolation_nmse"] <= tolerance else "fits_only"
    return "generalizes" if row["horizon"] == measured.points[-1] else "fits_only"
