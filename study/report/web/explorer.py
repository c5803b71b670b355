"""The data behind the page's interactive map. Every number and word is worked out here."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from study.report import labels
from study.report.analysis import Analysis
from study.report.figures.common.scales import ErrorScale
from study.report.findings.overview import verdict_phrases
from study.report.views import MAX_PANELS, any_row_has, rows_of
from study.report.web.packed_curves import HIGHEST, PackedCurves
from study.results.by_cell.cells import Cell, T, all_on_tokens, any_searched, any_unfitted, levels
from study.results.by_cell.comparisons import default_measure
from study.results.by_trial.columns import COLUMNS, Row
from study.results.by_trial.verdicts import VERDICTS

# Green, purple, cyan, brown and lime. No verdict has a colour near one of them.
SEED_COLOURS = ("#009E73", "#7B2FBE", "#1FC8DE", "#7A4A1E", "#6FB800")
_ERRORS = ("extrapolation_nmse", "fit_nmse", "worst_nmse")
_SCORES = ("fit_accuracy", "unseen_accuracy", "extrapolation_accuracy", "token_accuracy", "r2")
_SEED_DETAILS = ("cause", "convergence", "attempts", "error", "counterexample")
_SEED_MEASURES = {"fit": "fit_nmse", "far": "extrapolation_nmse", "horizon": "horizon"}
Json = dict[str, Any]


def explorer_data(analysis: Analysis) -> Json:
    cells, keys, records = analysis.cells, analysis.axes.keys, analysis.scope.records
    places = [{value: i for i, value in enumerate(levels(cells, key))} for key in keys]
    measures = [name for name in (*_ERRORS, "horizon", *_SCORES) if any_row_has(cells, name)]
    searched = any_searched(cells)
    shares = {"generalizes": _generalizing} | ({"every_fit": _every_fit} if searched else {})
    if any_unfitted(cells):
        shares |= {"fits": _fitting, "generalizes_if_fit": _generalizing_of_fitted}
    colourings = [*shares, *measures]
    error_scale, learners = ErrorScale(cells), max(1, len(rows_of(cells)))
    curves = PackedCurves(learners)

    def describe(cell: Cell) -> Json:
        shown = [share(cell) for share in shares.values()]
        shown += [_median(cell, name, error_scale) for name in measures]
        named = {key: cell.settings[key] for key in analysis.keys if key in cell.settings}
        return {
            "at": [place[x] for place, x in zip(places, cell.at(keys), strict=True)],
            "title": labels.assignments(named),
            "shown": [[None if math.isnan(x) else round(x, 3), text] for x, text in shown],
            "tally": ", ".join(verdict_phrases(cell.rows)),
            "T": cell.settings[T],
            "tolerance": cell.settings["eval.tolerance"],
            "waiting": cell.planned - len(cell.rows),
            "seeds": [_seed(row) | curves.of(records, row) for row in cell.rows],
        }

    # Few learners of a token task generalize all the way, so their accuracy tells more.
    usual = default_measure(cells) if all_on_tokens(cells) else "every_fit"
    view = analysis.views[0] if analysis.views else None
    start = (view.x, view.y, view.panel) if view else (*keys[:2], None, None, None)[:3]
    return {
        "axes": [
            {
                "name": key,
                "label": labels.heading(key),
                "names": ["" if x is None else str(x) for x in place],
                "values": [labels.value(key, x) for x in place],
                "titles": [labels.describe({key: x}, [key]) for x in place],
            }
            for key, place in zip(keys, places, strict=True)
        ],
        "start": {
            "drawn": [keys.index(key) if key else None for key in start],
            "colouring": usual if usual in colourings else "generalizes",
            "cell": cells.index(view.cells[0]) if view else 0,
        },
        "searched": searched,
        "highest": HIGHEST,
        "mostPanels": 2 * MAX_PANELS,
        "palette": [to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 1, 9))],
        "colourings": [_colouring(name, error_scale) for name in colourings],
        "seedColours": SEED_COLOURS,
        "verdicts": {name: verdict.label for name, verdict in VERDICTS.items()},
        "cells": list(map(describe, cells)),
        "grids": [list(grid) for grid in curves.grids],
    }


def _colouring(name: str, error_scale: ErrorScale) -> Json:
    """Describe a choice of the menu Colour. Its ticks are evenly spaced along the colour bar."""
    note = "Each cell has its median over seeds."
    if name == "generalizes":
        label, ticks, high = "Seeds that generalize", ["none", "half", "all"], True
        note = "A ? marks a cell that is unsettled or lacks verdicts. It is grey if it has too few."
    elif name == "fits":
        label, ticks, high = "Seeds that fit", ["none", "half", "all"], True
        note = "These seeds are within the tolerance up to T."
    elif name == "generalizes_if_fit":
        label, ticks, high = (
            "Seeds that generalize, of those that fit",
            ["none", "half", "all"],
            True,
        )
        note = "A cell is grey if no seed fits, as it then says nothing about generalization."
    elif name == "every_fit":
        label, ticks, high = "Every exact fit", ["training fails", "one exists", "none found"], True
        note = (
            "Training fails in most seeds, or else a failing exact fit exists in some seed, or "
            "else none was found, which is no proof. A grey cell is unsettled, or had too few "
            "searches."
        )
    else:
        label, high = labels.heading(name), COLUMNS[name].worst != math.inf
        ticks = ["0", "half", "the test length"] if name == "horizon" else ["0", "0.5", "1"]
    ticks = error_scale.labels if name in _ERRORS else ticks
    return {"name": name, "label": label, "ticks": ticks, "goodIsHigh": high, "note": note}


def _generalizing(cell: Cell) -> tuple[float, str]:
    """Return the generalizing share of judged seeds, or NaN if others could tip it, and a text."""
    good, judged = cell.verdicts["generalizes"], cell.judged
    if not judged:
        return math.nan, "?" if cell.rows else "–"
    decided = cell.generalizes or 2 * (judged - good) >= cell.planned
    doubt = "?" if cell.unsettled or judged < cell.planned else ""
    return good / judged if decided else math.nan, f"{good}/{cell.planned}{doubt}"


def _fitting(cell: Cell) -> tuple[float, str]:
    return _share(cell.fitted, cell.measured if cell.judged else 0)


def _generalizing_of_fitted(cell: Cell) -> tuple[float, str]:
    return _share(cell.verdicts["generalizes"], cell.fitted)


def _share(count: int, total: int) -> tuple[float, str]:
    return (count / total, f"{count}/{total}") if total else (math.nan, "–")


def _every_fit(cell: Cell) -> tuple[float, str]:
    """Return the place of the cell's state on the colour bar, or NaN, and a text."""
    if not cell.generalizes:
        undecided = cell.hinges_on(cell.open_seeds)
        return (math.nan, "?") if undecided else (0, "fails")
    if cell.every_fit.refuted:
        return 0.5, "exists"
    return (1, "none") if cell.every_fit.generalizes else (math.nan, "?")


def _median(cell: Cell, name: str, error_scale: ErrorScale) -> tuple[float, str]:
    """Return the place of a cell's median on the colour bar, or NaN, and the cell's text."""
    if cell.median_diverged:
        return math.nan, VERDICTS["diverged"].label
    x = shade = cell.median(name).value
    if name in _ERRORS:
        shade = error_scale.shade(x)
    elif name == "horizon":
        shade = x / cell.settings["eval.length"]
    return x if math.isnan(x) else min(1, max(0, shade)), labels.measurement(name, x)


def _seed(row: Row) -> Json:
    seed = {name: row[name] for name in ("seed", "id", "verdict")}
    seed |= {x: row[x] for x in _SEED_DETAILS if row.get(x)}
    if row.get("counterexample") == "found":
        seed["worst"] = labels.measurement("worst_nmse", row["worst_nmse"])
    for short, name in _SEED_MEASURES.items():
        if row.get(name) is not None:
            seed[short] = labels.measurement(name, row[name])
    return seed
