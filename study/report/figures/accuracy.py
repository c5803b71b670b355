"""Figures of token tasks: accuracy against length, and every task against every learner."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from study.report import labels
from study.report.figures import layout, scales
from study.report.figures.layout import Plate
from study.results.by_cell.cells import Cell, T, grouped, is_ordered, levels
from study.settings.catalog import task
from study.settings.datasets.cells import fits_on_training
from study.store.formats import Record

MAX_LINES, MAX_PANELS, MAX_SIDE = 14, 24, 40
CURVES = {"accuracy": "Exact match", "token_accuracy": "Per-token accuracy"}
_SCALE = ScalarMappable(Normalize(0, 1), colormaps["viridis"])
_PALE = "#DDDDDD"
_AT_T: dict[str, Any] = {"ls": ":", "lw": 1}


def on_tokens(cells: list[Cell]) -> list[Cell]:
    return [cell for cell in cells if task(cell.settings).wording]


def _line_keys(cells: list[Cell], keys: list[str]) -> list[str]:
    """Learners that differ in kind share a panel. Failing those, learners of different sizes do."""
    own = [key for key in keys if not key.startswith(("data.", "eval."))]
    kinds = [key for key in own if not is_ordered(cells, key)]
    chosen: list[str] = []
    for key in kinds or own[-1:]:
        if len(grouped(cells, [*chosen, key])) <= MAX_LINES:
            chosen.append(key)
    return chosen


def accuracy_plate(
    cells: list[Cell], keys: list[str], records: Mapping[str, Record], curve: str
) -> Plate | None:
    if not cells:
        return None
    line_keys = _line_keys(cells, keys)
    panel_keys = [key for key in keys if key not in line_keys]
    panels, lines = list(grouped(cells, panel_keys).values()), grouped(cells, line_keys)
    looks = dict(zip(lines, scales.line_looks(len(lines)), strict=True))
    sheet, axes = layout.wrapped_panels(min(len(panels), MAX_PANELS), sharex=False)
    layout.title_panels(
        sheet, axes, [labels.brief(x[0].settings, panel_keys) for x in panels[:MAX_PANELS]]
    )
    for ax, panel in zip(axes, panels, strict=False):
        ax.set_ylim(-0.03, 1.03)
        for cell in panel:
            _draw_seeds(ax, cell, records, curve, looks[cell.at(line_keys)])
        if curve == "accuracy":
            _draw_chance(ax, panel, records)
        for length in levels(panel, T):
            ax.axvline(length, color="black", **_AT_T)
        ax.locator_params(axis="x", integer=True, nbins=min(6, int(sheet.panel_width / 0.4)))
    layout.label_panels(sheet, axes, "Length", CURVES[curve])
    entries = [
        scales.key_entry(labels.brief(lines[at][0].settings, line_keys), **looks[at])
        for at in lines
    ]
    marks = [scales.key_entry("training length T", "black", **_AT_T)]
    if curve == "accuracy":
        marks.append(scales.key_entry("best fixed answer", _PALE, lw=3))
    layout.add_legend(sheet, (entries if line_keys else []) + marks)
    caption = f"{_examples(cells)} Thin lines are seeds, and thick lines their medians."
    caption += labels.some_panels(len(axes), len(panels))
    return Plate(curve, f"{CURVES[curve]} against length", caption, sheet)


def _examples(cells: list[Cell]) -> str:
    settings = [cell.settings for cell in cells]
    if any(x.get("eval.overlap") for x in settings):
        return "On the test's examples of each length, some of which are also in training."
    if any(fits_on_training(x) and not x["data.test_file"] for x in settings):
        return "On fresh examples beyond T. Where none are held out, those up to T also trained."
    return "On fresh examples of each length."


def _draw_chance(ax: Axes, cells: list[Cell], records: Mapping[str, Record]) -> None:
    stored = (record.measurements for cell in cells for record in cell.among(records))
    if measured := next(filter(None, stored), None):
        ax.plot(measured.points, measured.test["chance"], color=_PALE, lw=3, zorder=0)


def _draw_seeds(
    ax: Axes, cell: Cell, records: Mapping[str, Record], curve: str, look: dict[str, Any]
) -> None:
    """A diverged seed counts as getting nothing right."""
    stored = [record.measurements for record in cell.among(records)]
    if (lengths := next((measured.points for measured in stored if measured), None)) is None:
        return
    seeds = np.array([m.test[curve] if m else np.zeros(len(lengths)) for m in stored])
    ax.plot(lengths, seeds.T, lw=0.6, alpha=0.4, **look)
    ax.plot(lengths, np.median(seeds, 0), lw=1.7, **look)


def atlas_plate(cells: list[Cell], keys: list[str]) -> Plate | None:
    """Where a study has several token tasks."""
    row_keys = [key for key in keys if key.startswith(("data.", "eval."))]
    column_keys = [key for key in keys if key not in row_keys]
    rows, columns = grouped(cells, row_keys), grouped(cells, column_keys)
    if len(levels(cells, "data.task")) < 2 or max(len(rows), len(columns)) > MAX_SIDE:
        return None
    names = [layout.wrap(labels.brief(group[0].settings, row_keys), 2) for group in rows.values()]
    names_width = 0.07 * max(len(line) for name in names for line in name.split("\n"))
    width, height = 0.46 * len(columns) + names_width / 2 + 0.2, 0.33 * len(rows) + 0.4
    needed = 0.22 * layout.enlarged(layout.CELL_TEXT)  # by a cell, for its number
    narrowest = (needed + 0.08) * len(columns) + names_width / 2
    sheet, grid = layout.panels(1, 2, width, height, narrowest=narrowest, by_row=True, sharey=True)
    sheet.panel_width -= max(0, names_width - 0.5) / sheet.across
    each = sheet.panel_width / len(columns)
    parts = {"fit_accuracy": "Lengths up to T", "unseen_accuracy": "Lengths beyond T"}
    for ax, column in zip(grid[0], parts, strict=True):
        for cell in cells:
            place = list(columns).index(cell.at(column_keys)), list(rows).index(cell.at(row_keys))
            _draw_stripes(ax, *place, cell, column, written=each >= needed)
        ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
        ax.set_yticks(range(len(rows)), names)
        layout.name_ticks(
            ax, [labels.brief(group[0].settings, column_keys) for group in columns.values()], each
        )
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        ax.grid(False)
    sheet.grow(sheet.rows * layout.depth_of_ticks(grid[0, 0]))
    layout.title_panels(sheet, grid[0], parts.values())
    layout.add_colour_bar(sheet, list(grid[0]), _SCALE, "Exact match")
    caption = (
        "Exact match, as a mean over the tested lengths: a stripe for each seed, and their median."
    )
    return Plate("atlas", "Every task against every learner", caption, sheet)


def _draw_stripes(ax: Axes, x: int, y: int, cell: Cell, column: str, written: bool) -> None:
    scores = np.sort([row[column] for row in cell.rows if row.get(column) is not None])
    if not scores.size:
        return
    each = 0.94 / cell.planned
    stripes = [(x - 0.47 + i * each, each) for i in range(len(scores))]
    ax.broken_barh(stripes, (y - 0.46, 0.92), facecolors=_SCALE.to_rgba(scores), linewidth=0)
    if written:
        chip = {"boxstyle": "square,pad=0.1", "facecolor": "white", "alpha": 0.85, "lw": 0}
        layout.write(ax, x, y, labels.share(cell.median(column).value), color="black", bbox=chip)
