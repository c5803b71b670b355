"""The figure of each seed's error against position, or against length."""

import numpy as np
from matplotlib.axes import Axes

from study.report import labels
from study.report.figures.common import scales
from study.report.figures.common.layout import PanelFigure, titled_panels
from study.report.figures.common.lines import Lines, Style, finish_errors, legend_entry
from study.report.views import View, evenly_spaced
from study.results.by_cell.cells import Cell, T, group_cells, is_ordered, levels
from study.results.by_trial.verdicts import VERDICTS
from study.scores.normalized import nmse
from study.support import wording

MAX_PANELS = 24
_FITS = {"training's fit": "generalizes", "another exact fit": "fits_only"}  # with their verdicts
_AT_T: Style = {"ls": "", "marker": "o", "ms": 5, "mec": "black", "mew": 0.7}


def position_figure(view: View) -> PanelFigure:
    """Draw the curves, coloured by a setting with named values, in panels for the other two."""
    key = view.y if view.y and not is_ordered(view.cells, view.y) else view.x
    panel_keys = [other for other in (view.panel, view.y, view.x) if other and other != key]
    orders = [levels(view.cells, other) for other in panel_keys]
    groups = group_cells(view.cells, panel_keys)
    ordered = sorted(groups, key=lambda values: list(map(list.index, orders, values)))
    panels = [groups[values] for values in evenly_spaced(ordered, MAX_PANELS)]
    axes = {outline.axis for cell in view.cells for outline in cell.outlines}
    axis = " or ".join(sorted(axes - {""})) or "position"
    titles = [labels.describe(cells[0].settings, panel_keys) for cells in panels]
    figure = titled_panels(titles, axis.capitalize(), "Normalized error")
    lines = Lines(view.cells, key)
    for ax, cells in zip(figure.panels, panels, strict=True):
        ax.update_datalim([(1, 1), (max(levels(cells, "eval.length")), 1)])
        for style, (cell,) in lines.split(cells):
            _draw_seeds(ax, cell, style)
    scales.count_scale(figure.panels)
    mark = legend_entry("training length T", _AT_T | {"color": "white"})
    finish_errors(figure, view, [*lines.entries(), mark])
    caption = "On the test distribution. Thin lines are seeds, and thick lines their medians."
    caption += labels.omitted_panels(len(panels), len(groups))
    return figure.with_caption(f"Error against {axis}", caption)


def counterexample_figure(view: View, keys: list[str]) -> PanelFigure | None:
    """Draw each family's median counterexample, beside the learner that it was found from."""
    shown = []
    for cells in view.panels:
        found = [(r, c) for c in cells for r in c.rows if r.get("counterexample") == "found"]
        if found:
            shown.append(sorted(found, key=lambda pair: pair[0]["worst_nmse"])[len(found) // 2])
    if not shown:
        return None
    titles = [f"{labels.describe(r, keys)}, seed {r['seed']}".removeprefix(", ") for r, _ in shown]
    figure = titled_panels(titles, "Position", "Normalized error")
    for ax, (row, cell) in zip(figure.panels, shown, strict=True):
        record = cell.stored[row["id"]]
        tests = record.measurements, record.other_test
        for measured, (label, verdict) in zip(tests, _FITS.items(), strict=True):
            assert measured
            colour = VERDICTS[verdict].colour
            ax.plot(measured.points, scales.clipped(nmse(measured)), color=colour, label=label)
    scales.count_scale(figure.panels)
    finish_errors(figure, view, [])
    caption = (
        "Two sets of weights for one learner, which both fit exactly up to T. Each panel has the "
        "counterexample of median error. results.counterexample(id) opens it, with the id "
    )
    caption += wording.listing(row["id"] for row, _ in shown)
    return figure.with_caption("A counterexample beside its learner", f"{caption}.")


def _draw_seeds(ax: Axes, cell: Cell, style: Style) -> None:
    if not (stored := [record.measurements for record in cell.records]):
        return
    every = np.arange(cell.settings["eval.length"]) + 1
    points = next((measured.points for measured in stored if measured), every)
    diverged = np.full(len(points), np.inf)
    curves = scales.clipped(
        [np.interp(points, m.points, scales.clipped(nmse(m))) if m else diverged for m in stored]
    )
    picks = np.unique(np.geomspace(1, len(points), 300).round().astype(int)) - 1
    # A seed whose labels overflow has no normalized error.
    median, at = np.ma.median(np.ma.masked_invalid(curves), 0).filled(np.nan), cell.settings[T]
    ax.plot(points[picks], curves[:, picks].T, lw=0.5, alpha=0.35, **style)
    ax.plot(points[picks], median[picks], **style)
    ax.plot(at, np.interp(at, points, median), color=style["color"], zorder=3, **_AT_T)
