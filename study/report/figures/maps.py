"""The map: verdicts by seed, beside the median fit and extrapolation errors."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize, to_rgba
from matplotlib.patches import Patch

from study.report import labels
from study.report.figures import layout, scales, theme
from study.report.figures.colours import ErrorScale, judged_seeds, median_diverged
from study.report.figures.layout import Plate, Sheet
from study.report.views import View
from study.results.by_cell.cells import Cell, all_on_tokens, levels
from study.results.by_trial.causes import CAUSES
from study.results.by_trial.verdicts import JUDGED, VERDICTS

_COLOURS = ScalarMappable(Normalize(0, 1), colormaps["viridis"])
CELL_WIDTH, CELL_HEIGHT = 0.54, 0.29  # inches
ERROR_WIDTH, COUNT_WIDTH = 0.4, 0.22  # that a cell needs for its text
UNJUDGED_HATCH = "xxxx"
Placed = list[tuple[int, int, Cell]]


def map_plate(view: View, name: str) -> Plate:
    xs, ys, strips = levels(view.cells, view.x), levels(view.cells, view.y), view.panels()
    y_names = [layout.wrap(labels.value(view.y, y), 2) for y in ys] if view.y else []
    names_width = 0.07 * max(map(len, y_names), default=0)
    tall = CELL_HEIGHT * max(1, *(0.6 * len(x.split("\n")) for x in y_names or [""])) * len(ys)
    tall *= 0.75 if theme.page_width() else 1  # A paper's page is short too.
    error_width = max(ERROR_WIDTH, 0.35 * layout.enlarged(layout.CELL_TEXT))
    sheet, grid = layout.panels(
        len(strips),
        3,
        max(2.2, CELL_WIDTH * len(xs)) + names_width / 3 + 0.15,
        tall + 0.5,
        narrowest=max(1.1, error_width * len(xs) + 0.15 + names_width / 3),
        by_row=True,
    )
    sheet.grow(0.3)
    sheet.panel_width -= max(0, names_width - 0.2) / sheet.across
    each, scale = (sheet.panel_width - 0.1) / len(xs), ErrorScale.of(view.cells)
    for (_, cells), row in zip(strips, grid, strict=True):
        placed = [
            (xs.index(c.settings.get(view.x or "")), ys.index(c.settings.get(view.y or "")), c)
            for c in cells
        ]
        _draw_verdicts(row[0], placed, written=each >= COUNT_WIDTH)
        for ax, column in zip(row[1:], ("fit_nmse", "extrapolation_nmse"), strict=True):
            _draw_errors(ax, placed, column, scale, written=each >= error_width)
        for ax in row:
            ax.set(xlim=(-0.5, len(xs) - 0.5), ylim=(-0.5, len(ys) - 0.5), xticks=[], yticks=[])
            ax.spines[:].set_visible(False)
            ax.tick_params(length=0)
            ax.grid(False)
            if view.x:
                layout.name_ticks(ax, [labels.value(view.x, x) for x in xs], each)
            repeated = names_width < 0.3 and theme.page_width() is None
            if view.y and (ax.get_subplotspec().is_first_col() or repeated):
                ax.set_yticks(range(len(ys)), y_names)
    sheet.grow(sheet.rows * layout.depth_of_ticks(grid[0, 0]))
    titles = [
        f"{x}: {what}" if x else what[0].upper() + what[1:]
        for x in view.titles
        for what in _headings(view)
    ]
    layout.title_panels(sheet, grid.flat, titles)
    layout.label_panels(sheet, grid[-1], labels.label(view.x) if view.x else "")
    if view.y:
        sheet.supylabel(layout.wrap(labels.label(view.y), sheet.height - 0.6))
    _explain(sheet, grid, view, scale)
    axes = [labels.short_label(key) for key in (view.y, view.x) if key]
    caption = (
        "First: one stripe for each seed, and how many seeds generalize. A failure in solid colour "
        "is proven, a dotted one is probable, and a pale, hatched one is unsettled. A "
        "cross-hatched seed could not be judged. Second and third: the median normalized error, "
        "where 1 is the best guess that ignores the input. A learner that fits but fails is dark "
        "in the second and bright in the third."
    )
    return Plate(name, "The map" + (f": {' and '.join(axes)}" if axes else ""), caption, sheet)


def _headings(view: View) -> tuple[str, str, str]:
    lengths = levels(view.cells, "eval.length")
    at = "length" if all_on_tokens(view.cells) else "t ="
    far = f"error at {at} {lengths[0]}" if len(lengths) == 1 else "error at test length"
    if all(cell.settings.get("data.test_file") for cell in view.cells):
        far = "error on the test file"
    return "verdicts by seed", "fit error", far


def _explain(sheet: Sheet, grid: Any, view: View, scale: ErrorScale) -> None:
    bar = layout.add_colour_bar(sheet, list(grid.flat), _COLOURS, "Median normalized error")
    bar.set_ticks(scale.places, labels=scale.labels)
    entries = [
        Patch(label=_label(verdict, cause), **_look(verdict, cause))
        for verdict, cause in _stripes(view.cells)
    ]
    if any(len(cell.rows) < cell.planned for cell in view.cells):
        entries.append(Patch(facecolor="white", edgecolor=scales.GUIDE, label="not run yet"))
    layout.add_legend(sheet, entries)
    layout.set_title(sheet, view.held_text)


def _stripes(cells: list[Cell]) -> dict[tuple[str, str], int]:
    """Seeds by verdict and cause, best first. A verdict that judges nothing needs no cause."""
    rows = (row for cell in cells for row in cell.rows)
    counts = Counter((r["verdict"], (r["verdict"] in JUDGED and r["cause"]) or "") for r in rows)
    return {(v, c): counts[v, c] for v in VERDICTS for c in ("", *CAUSES) if counts[v, c]}


def _label(verdict: str, cause: str) -> str:
    return f"{VERDICTS[verdict].label} ({cause})" if cause else VERDICTS[verdict].label


def _look(verdict: str, cause: str) -> dict[str, Any]:
    if verdict in JUDGED:
        pale, hatch = cause == "unsettled", CAUSES[cause].hatch if cause else ""
    else:
        pale, hatch = True, UNJUDGED_HATCH
    return {
        "facecolor": to_rgba(VERDICTS[verdict].colour, 0.35 if pale else 1),
        "edgecolor": scales.GUIDE,  # of the hatch
        "hatch": hatch,
        "linewidth": 0,
    }


def _box(x: float, y: float, start: float = 0, end: float = 1) -> list[tuple[float, float]]:
    left, right = x - 0.48 + 0.96 * start, x - 0.48 + 0.96 * end
    return [(left, y - 0.47), (right, y - 0.47), (right, y + 0.47), (left, y + 0.47)]


def _draw_verdicts(ax: Axes, placed: Placed, written: bool) -> None:
    boxes, waiting = defaultdict(list), []
    for x, y, cell in placed:
        done = 0
        for kind, count in _stripes([cell]).items():
            boxes[kind].append(_box(x, y, done / cell.planned, (done + count) / cell.planned))
            done += count
        if done < cell.planned:
            waiting.append(_box(x, y, done / cell.planned))
        if done and written:
            chip = {"boxstyle": "square,pad=0.12", "facecolor": "white", "alpha": 0.9, "lw": 0}
            text = f"{cell.verdicts['generalizes']}/{done}" if judged_seeds(cell) else "?"
            layout.write(ax, x, y, text, color="black", bbox=chip)
    for kind, alike in boxes.items():
        ax.add_collection(PolyCollection(alike, **_look(*kind)))
    ax.add_collection(PolyCollection(waiting, facecolors="none", edgecolors=scales.GUIDE, lw=0.5))


def _draw_errors(ax: Axes, placed: Placed, column: str, scale: ErrorScale, written: bool) -> None:
    boxes, shades = [], []
    for x, y, cell in placed:
        error = cell.median(column).value
        if known := not (math.isnan(error) or median_diverged(cell)):
            boxes.append(_box(x, y))
            shades.append(scale.shade(error))
        if written:
            dark = known and shades[-1] < 0.7
            layout.write(ax, x, y, labels.error(error), color="white" if dark else "black")
    fills = _COLOURS.to_rgba(np.array(shades)) if shades else "none"
    ax.add_collection(PolyCollection(boxes, facecolors=fills, linewidths=0))
