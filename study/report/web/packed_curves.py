"""The seeds' curves on the page, each packed as the number of its grid of x, and whole values.

Those are thousandths of an accuracy, or hundredths of the log10 of an error or a loss. Where a
curve is thinned, each point is the worst of those since the point before, so no spike is lost.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from study.report.figures.common.scales import LOWEST
from study.results.by_cell.cells import RecordsById, T
from study.results.by_trial.columns import Row
from study.results.extracts import Extract
from study.scores.normalized import nmse
from study.store.formats import Record

HIGHEST = 1e12  # Errors and losses above it are drawn at it.
ALL_POINTS = 300_000  # A curve keeps its share of these, so that the page stays small.
# The share is rounded down to one of these, so that cached curves still serve as a study grows.
FEWEST_POINTS, MORE_POINTS = 30, (50, 75, 100, 150, 200, 300)


class PackedCurves:
    """The curves of a page with that many learners, and the grids that they share."""

    def __init__(self, learners: int) -> None:
        affordable = (points for points in MORE_POINTS if points * learners <= ALL_POINTS)
        self.points = max(affordable, default=FEWEST_POINTS)
        self.grids: dict[tuple[int, ...], int] = {}

    def of(self, records: RecordsById, row: Row) -> dict[str, Any]:
        if row["id"] not in records:
            return {}
        curves: dict[str, Any] = _THINNED.of(records, row["id"], self.points, row[T])
        if row.get("counterexample") != "found":
            curves.pop("other", None)
        for name, curve in curves.items():
            if name != "axis":
                curve[0] = self.grids.setdefault(tuple(curve[0]), len(self.grids))
        return curves


def _encode(record: Record, points: int, train_length: int) -> bytes:
    """Return a record's curves in JSON, each as its x and its y, and the axis of its test."""
    curves: dict[str, Any] = {"loss": _thin(np.array(record.steps), _decades(record.loss), points)}
    if record.finish and (errors := record.finish.errors):
        curves["finish"] = _thin(np.arange(len(errors)), _decades(errors), points)
    if measured := record.measurements:
        x, curves["axis"] = measured.points, measured.axis
        up_to_T = int(np.searchsorted(x, train_length)) + 1
        if "accuracy" in measured.test:
            thousandths = 1000 * measured.test["accuracy"]
            curves["accuracy"] = _thin(x, thousandths, points, up_to_T, worst=np.fmin)
        else:
            curves["nmse"] = _thin(x, _decades(nmse(measured)), points, up_to_T)
        if other := record.other_test:
            curves["other"] = _thin(other.points, _decades(nmse(other)), points, up_to_T)
    return to_json(curves)


_THINNED = Extract("page", _encode, from_json)


def _thin(x: Any, y: Any, points: int, up_to_T: int = 0, worst: np.ufunc = np.fmax) -> list[Any]:
    if len(x) > points:
        ends = _kept_points(len(x), points, up_to_T)
        x, y = x[ends - 1], worst.reduceat(y, np.concatenate(([0], ends[:-1])))
    return [x.tolist(), [None if math.isnan(v) else round(v) for v in y.tolist()]]


@cache
def _kept_points(count: int, kept: int, up_to_T: int) -> NDArray[np.int64]:
    """Choose points, counting from 1. A test keeps T and the next, and more of the first ones."""
    spread = (np.geomspace if up_to_T else np.linspace)(1, count, kept)
    return np.unique(np.r_[spread.round(), up_to_T, up_to_T + 1].clip(1, count)).astype(np.int64)


def _decades(errors: Any) -> NDArray[np.float64]:
    return np.asarray(100 * np.log10(np.clip(errors, LOWEST, HIGHEST)))
