"""The data behind the page's interactive map. Every number and word is worked out here."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from numpy.typing import NDArray

from study.report import labels
from study.report.analysis import Analysis
from study.report.figures.colours import (
    ErrorScale,
    generalizing_share,
    judged_seeds,
    median_diverged,
)
from study.report.figures.scales import LOWEST
from study.report.views import MAX_PANELS
from study.results.by_cell.cells import Cell, T, all_on_tokens, levels
from study.results.by_cell.comparisons import usual_measure
from study.results.by_trial.columns import MEASURES
from study.results.by_trial.tables import Row
from study.results.by_trial.verdicts import VERDICTS
from study.scores.normalized import nmse
from study.store.formats import Record

HIGHEST = 1e12  # Errors and losses above it are drawn at it.
# A curve keeps its share of this many points, within the two bounds, so that the page stays small.
ALL_POINTS, FEWEST_POINTS, MOST_POINTS = 300_000, 30, 300
# Green, purple, cyan, brown and lime. No verdict has a colour near one of them.
SEED_COLOURS = ("#009E73", "#7B2FBE", "#1FC8DE", "#7A4A1E", "#6FB800")
_ACCURACIES = ("fit_accuracy", "unseen_accuracy", "extrapolation_accuracy", "token_accuracy")
Json = dict[str, Any]


class _Colouring(NamedTuple):
    name: str  # in the page's address
    label: str
    ticks: list[str]  # evenly spaced along the colour bar
    of: Callable[[Cell], tuple[float, str]]  # its place on that bar, or NaN, and its text
    good_is_high: bool = True


def explorer_data(analysis: Analysis) -> Json:
    cells, keys, records = analysis.cells, analysis.axes.keys, analysis.scope.records
    places = [{value: i for i, value in enumerate(levels(cells, key))} for key in keys]
    colourings = _colourings(cells)
    learners = sum(len(cell.rows) for cell in cells)
    curves = _Curves(min(MOST_POINTS, max(FEWEST_POINTS, ALL_POINTS // max(1, learners))))

    def described(cell: Cell) -> Json:
        shown = (colouring.of(cell) for colouring in colourings)
        named = {key: cell.settings[key] for key in analysis.keys if key in cell.settings}
        return {
            "at": [place[x] for place, x in zip(places, cell.at(keys), strict=True)],
            "title": labels.assignments(named),
            "shown": [[None if math.isnan(x) else round(x, 3), text] for x, text in shown],
            "tally": _tally(cell),
            "T": cell.settings[T],
            "tolerance": cell.settings["eval.tolerance"],
            "waiting": cell.planned - len(cell.rows),
            "seeds": [_seed(row) | curves.of(records.get(row["id"]), row[T]) for row in cell.rows],
        }

    # Few learners of a token task generalize all the way, so their accuracy tells more.
    usual = usual_measure(cells) if all_on_tokens(cells) else ""
    view = analysis.views[0] if analysis.views else None
    start = (view.x, view.y, view.panel) if view else (*keys[:2], None, None, None)[:3]
    return {
        "axes": [
            {
                "name": key,
                "label": labels.heading(key),
                "names": ["" if x is None else str(x) for x in place],
                "values": [labels.value(key, x) for x in place],
                "titles": [labels.brief({key: x}, [key]) for x in place],
            }
            for key, place in zip(keys, places, strict=True)
        ],
        "start": {
            "drawn": [keys.index(key) if key else None for key in start],
            "colouring": usual if usual in (x.name for x in colourings) else colourings[0].name,
            "cell": cells.index(view.cells[0]) if view else 0,
        },
        "highest": HIGHEST,
        "mostPanels": 2 * MAX_PANELS,
        "palette": [to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 1, 9))],
        "colourings": [
            {"name": x.name, "label": x.label, "ticks": x.ticks, "goodIsHigh": x.good_is_high}
            for x in colourings
        ],
        "seedColours": SEED_COLOURS,
        "verdicts": {name: verdict.label for name, verdict in VERDICTS.items()},
        "cells": list(map(described, cells)),
        "grids": [list(grid) for grid in curves.grids],
    }


def _tally(cell: Cell) -> str:
    """Return the cell's verdicts in words, such as "2 generalize, 1 crashed"."""
    counts = cell.verdicts
    found = ((counts[name], verdict) for name, verdict in VERDICTS.items() if counts[name])
    return ", ".join(f"{n} {verdict.one if n == 1 else verdict.many}" for n, verdict in found)


def _generalizing(cell: Cell) -> tuple[float, str]:
    if not (judged := judged_seeds(cell)):
        return math.nan, "?" if cell.rows else "–"
    doubt = "?" if cell.unsettled or judged < cell.planned else ""
    return generalizing_share(cell), f"{cell.verdicts['generalizes']}/{cell.planned}{doubt}"


def _colourings(cells: list[Cell]) -> list[_Colouring]:
    def median(name: str, ticks: list[str], shade: Callable[[float, Cell], float]) -> _Colouring:
        def of(cell: Cell) -> tuple[float, str]:
            if median_diverged(cell):
                return math.nan, VERDICTS["diverged"].label
            x = cell.median(name).value
            return x if math.isnan(x) else min(1, max(0, shade(x, cell))), labels.measure(name, x)

        return _Colouring(name, labels.heading(name), ticks, of, MEASURES[name].worst != math.inf)

    scale = ErrorScale.of(cells)
    medians = {
        name: median(name, scale.labels, lambda x, _: scale.shade(x))
        for name in ("extrapolation_nmse", "fit_nmse")
    }
    reach = ["0", "half", "the test length"]
    medians["horizon"] = median("horizon", reach, lambda x, cell: x / cell.settings["eval.length"])
    medians |= {x: median(x, ["0", "0.5", "1"], lambda x, _: x) for x in (*_ACCURACIES, "r2")}
    rows = [row for cell in cells for row in cell.rows]
    present = [x for name, x in medians.items() if any(r.get(name) is not None for r in rows)]
    shares = ["none", "half", "all"]
    return [_Colouring("generalizes", "Seeds that generalize", shares, _generalizing), *present]


def _seed(row: Row) -> Json:
    told = {
        name: row[name] for name in ("cause", "convergence", "attempts", "error") if row.get(name)
    }
    measured = {
        short: labels.measure(name, row[name])
        for short, name in (
            ("fit", "fit_nmse"),
            ("far", "extrapolation_nmse"),
            ("horizon", "horizon"),
        )
        if row.get(name) is not None
    }
    return {name: row[name] for name in ("seed", "id", "verdict")} | told | measured


class _Curves:
    """A curve is the number of its grid of x, and its values as whole numbers.

    Those are thousandths of an accuracy, or hundredths of the log10 of an error or a loss. Where a
    curve is thinned, each point is the worst of those since the point before, so no spike is lost.
    """

    def __init__(self, points: int) -> None:
        self.points = points
        self.grids: dict[tuple[int, ...], int] = {}
        self._ends: dict[tuple[int, int], NDArray[np.int64]] = {}

    def of(self, record: Record | None, train_length: int) -> Json:
        if record is None:
            return {}
        curves = {"loss": self._curve(np.array(record.steps), _decades(record.loss))}
        if record.finish and (errors := record.finish.errors):
            curves["finish"] = self._curve(np.arange(len(errors)), _decades(errors))
        if measured := record.measurements:
            x, name = measured.points, "accuracy" if "accuracy" in measured.test else "nmse"
            y = -1000 * measured.test[name] if name == "accuracy" else _decades(nmse(measured))
            grid, worst = self._curve(x, y, int(np.searchsorted(x, train_length)) + 1)
            values = [None if v is None else -v for v in worst] if name == "accuracy" else worst
            return curves | {"axis": measured.axis, name: [grid, values]}
        return curves

    def _curve(
        self, x: NDArray[Any], y: NDArray[np.float64], kept: int = 0
    ) -> tuple[int, list[Any]]:
        """With `kept`, the count of points up to T, the first points lie closer together."""
        if len(x) > self.points:
            ends = self._ends_of(len(x), kept)
            x, y = x[ends - 1], np.fmax.reduceat(y, np.r_[0, ends[:-1]])
        grid = self.grids.setdefault(tuple(x.tolist()), len(self.grids))
        return grid, [None if math.isnan(v) else round(v) for v in y.tolist()]

    def _ends_of(self, count: int, kept: int) -> NDArray[np.int64]:
        if (count, kept) not in self._ends:
            spread = (np.geomspace if kept else np.linspace)(1, count, self.points)
            ends = np.r_[spread.round(), kept, kept + 1].clip(1, count)
            self._ends[count, kept] = np.unique(ends).astype(np.int64)
        return self._ends[count, kept]


def _decades(errors: Any) -> NDArray[np.float64]:
    return np.asarray(100 * np.log10(np.clip(errors, LOWEST, HIGHEST)))
