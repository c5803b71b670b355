"""Error against position, or against length, for each seed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from study.report import labels
from study.report.figures import layout, scales
from study.report.figures.layout import Plate
from study.report.figures.trends import LineLook, Lines, finish_errors
from study.report.views import View, evenly
from study.results.by_cell.cells import Cell, T, grouped, is_ordered, levels
from study.scores.normalized import nmse
from study.store.formats import Record

MAX_PANELS = 24
_AT_T: dict[str, Any] = {"ls": "", "marker": "o", "ms": 5, "mec": "black", "mew": 0.7}


def position_plate(view: View, records: Mapping[str, Record]) -> Plate:
    """A setting with named values gets the colours, and the view's other two get the panels."""
    key = view.y if view.y and not is_ordered(view.cells, view.y) else view.x
    panel_keys = [other for other in (view.panel, view.y, view.x) if other and other != key]
    orders = [levels(view.cells, other) for other in panel_keys]
    groups = sorted(
        grouped(view.cells, panel_keys).items(),
        key=lambda item: [order.index(x) for order, x in zip(orders, item[0], strict=True)],
    )
    shown, lines = evenly(groups, MAX_PANELS), Lines(view.cells, key)
    sheet, axes = layout.wrapped_panels(len(shown))
    for ax, (_, cells) in zip(axes, shown, strict=True):
        ax.update_datalim([(1, 1), (max(levels(cells, "eval.length")), 1)])
        for look, (cell,) in lines.of(cells):
            _draw_seeds(ax, cell, records, look)
    measured = (r.measurements for cell in view.cells for r in cell.among(records))
    axis = " or ".join(sorted({m.axis for m in measured if m})) or "position"
    scales.count_scale(axes)
    layout.title_panels(
        sheet, axes, [labels.brief(cells[0].settings, panel_keys) for _, cells in shown]
    )
    layout.label_panels(sheet, axes, axis.capitalize(), "Normalized error")
    mark = scales.key_entry("training length T", "white", **_AT_T)
    finish_errors(sheet, axes, view, [*lines.entries, mark])
    caption = "On the test distribution. Thin lines are seeds, and thick lines their medians."
    caption += labels.some_panels(len(shown), len(groups))
    return Plate("position", f"Error against {axis}", caption, sheet)


def _draw_seeds(ax: Axes, cell: Cell, records: Mapping[str, Record], look: LineLook) -> None:
    points, curves = _curves(cell, records)
    if not curves.size:
        return
    picks = np.unique(np.geomspace(1, len(points), 300).round().astype(int)) - 1
    # A seed whose labels overflow has no normalized error.
    median, at = np.ma.median(np.ma.masked_invalid(curves), 0).filled(np.nan), cell.settings[T]
    ax.plot(points[picks], curves[:, picks].T, lw=0.5, alpha=0.35, **look)
    ax.plot(points[picks], median[picks], **look)
    ax.plot(at, np.interp(at, points, median), color=look["color"], zorder=3, **_AT_T)


def _curves(cell: Cell, records: Mapping[str, Record]) -> tuple[np.ndarray, np.ndarray]:
    """The points of the axis, and the errors as (seeds, points). A diverged seed's are infinite."""
    stored = [record.measurements for record in cell.among(records)]
    every = np.arange(cell.settings["eval.length"]) + 1
    points = next((measured.points for measured in stored if measured), every)
    lost = np.full(len(points), np.inf)
    curves = [np.interp(points, m.points, scales.clipped(nmse(m))) if m else lost for m in stored]
    return points, scales.clipped(curves)
