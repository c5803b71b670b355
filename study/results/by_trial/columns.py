"""The measured columns of the results: those of any trial, and those that the catalog declares."""

import math

from study.settings.catalog import FAMILIES, TASKS, family, task
from study.settings.catalog.entries import Measure
from study.settings.dotted import Settings


def _error(name: str, label: str = "", summarized: bool = False) -> Measure:
    return Measure(name, label, worst=math.inf, summarized=summarized)


_MEASURES = (  # in the order of their columns
    Measure("parameters", "Learner parameters"),
    _error("fit_mse"),
    _error("fit_nmse", "Fit error (normalized)"),
    _error("extrapolation_mse", "Extrapolation error (mean squared)"),
    _error("extrapolation_nmse", "Extrapolation error (normalized)"),
    _error("test_mse", "Test loss", summarized=True),
    Measure("horizon", "Horizon", worst=0.0),
    Measure("r2", "Linear identification R²", worst=-math.inf, score=True, shown=True),
    Measure("r2_untrained", "R² before training", score=True, shown=True),
    Measure("r2_transfer", worst=-math.inf, score=True),
    Measure("train_seconds", summarized=False),
    Measure("test_seconds", summarized=False),
    _error("validation_nmse", "Validation error (normalized)"),
    _error("train_nmse"),
    *(measure for kind in TASKS.values() for measure in kind.measures),
    Measure("mcc", worst=0.0, score=True, summarized=False),
    Measure("mcc_untrained", score=True, summarized=False),
    Measure("fit_accuracy", "Accuracy up to T", worst=0.0, score=True, shown=True),
    Measure("extrapolation_accuracy", "Accuracy at the end", worst=0.0, score=True, shown=True),
    Measure("unseen_accuracy", "Accuracy on the unseen", worst=0.0, score=True, shown=True),
    *(measure for kind in FAMILIES.values() for measure in kind.measures),
    Measure("attempts", "Attempts"),
    Measure("sufficient_length", "T from which every member that fits generalizes", shown=True),
    Measure("control_nmse", "Error of the control", shown=True),
)
MEASURES = {measure.name: measure for measure in _MEASURES}
CURVES = list(dict.fromkeys(measure.name for kind in TASKS.values() for measure in kind.measures))
if len(MEASURES) < len(set(_MEASURES)):
    raise ValueError("the catalog has a measure whose name another column has")


def expected(cell: Settings) -> set[str]:
    """The scores that a learner with these settings is sure to get, unless it diverges."""
    kind = task(cell)
    names = {measure.name for measure in (*kind.measures, *family(cell, "learner").measures)}
    if not kind.least_squares:
        names |= {"fit_accuracy", "extrapolation_accuracy", "unseen_accuracy"}
    return names if cell.get("data.test_file") else names | {"horizon"}
