"""Figures of token tasks: accuracy against length, and every task against every learner."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from study.report import style, words
from study.report.style import Plate
from study.results.cells import Cell, T, grouped, levels
from study.settings.catalog import task
from study.store.formats import Record

MAX_LINES, MAX_PANELS, MAX_SIDE = 14, 24, 40
CURVES = {"accuracy": "Exact match", "token_accuracy": "Per-token accuracy"}
_SCALE = ScalarMappable(Normalize(0, 1), colormaps["viridis"])
_PALE = "#DDDDDD"
_AT_T: dict[str, Any] = {"ls": ":", "lw": 1}


def on_tokens(cells: list[Cell]) -> list[Cell]:
    return [cell for cell in cells if task(cell.settings).wording]


def _name(cell: Cell, keys: Sequence[str]) -> str:
    """What sets the cell apart, in a few words."""
    named = (words.title(key, x) for key in keys if (x := cell.settings.get(key)) is not None)
    return ", ".join(text.removeprefix("learner ").removeprefix("task = ") for text in named)


def _line_keys(cells: list[Cell], keys: list[str]) -> list[str]:
    """Learners that differ in kind share a panel. Failing those, learners of different sizes do."""
    own = [key for key in keys if not key.startswith(("data.", "eval."))]
    kinds = [key for key in own if any(isinstance(x, str | bool) for x in levels(cells, key))]
    chosen: list[str] = []
    for key in kinds or own[-1:]:
        if len(grouped(cells, [*chosen, key])) <= MAX_LINES:
            chosen.append(key)
    return chosen


def accuracy_plate(
    cells: list[Cell], keys: list[str], records: dict[str, Record], curve: str
) -> Plate | None:
    if not cells:
        return None
    line_keys = _line_keys(cells, keys)
    panel_keys = [key for key in keys if key not in line_keys]
    panels, lines = list(grouped(cells, panel_keys).values()), grouped(cells, line_keys)
    looks = dict(zip(lines, style.line_looks(len(lines)), strict=True))
    figure, axes = style.wrapped_panels(min(len(panels), MAX_PANELS), sharex=False)
    for ax, panel in zip(axes, panels, strict=False):
        ax.set(title=style.wrap(_name(panel[0], panel_keys), 2.5), ylim=(-0.03, 1.03))
        for cell in panel:
            _draw_seeds(ax, cell, records, curve, looks[cell.at(line_keys)])
        if curve == "accuracy":
            _draw_chance(ax, panel, records)
        for length in levels(panel, T):
            ax.axvline(length, color="black", **_AT_T)
        ax.locator_params(axis="x", integer=True, nbins=6)
    style.label_panels(axes, "Length", CURVES[curve])
    entries = [style.key_entry(_name(lines[at][0], line_keys), **looks[at]) for at in lines]
    marks = [style.key_entry("training length T", "black", **_AT_T)]
    marks += [style.key_entry("best fixed answer", _PALE, lw=3)] * (curve == "accuracy")
    style.add_legend(figure, (entries if line_keys else []) + marks)
    caption = (
        "On fresh examples of each length. Thin lines are seeds, and thick lines their medians."
    )
    if len(panels) > MAX_PANELS:
        caption += (
            f" These are {MAX_PANELS} of {len(panels)} panels; `report --where` gives others."
        )
    return Plate(curve, f"{CURVES[curve]} against length", caption, figure)


def _draw_chance(ax: Axes, cells: list[Cell], records: dict[str, Record]) -> None:
    stored = (records[r["id"]].measurements for c in cells for r in c.rows if r["id"] in records)
    if measured := next(filter(None, stored), None):
        ax.plot(measured.points, measured.test["chance"], color=_PALE, lw=3, zorder=0)


def _draw_seeds(
    ax: Axes, cell: Cell, records: dict[str, Record], curve: str, look: dict[str, Any]
) -> None:
    """A diverged seed counts as getting nothing right."""
    stored = [records[row["id"]].measurements for row in cell.rows if row["id"] in records]
    if (lengths := next((measured.points for measured in stored if measured), None)) is None:
        return
    seeds = np.array([m.test[curve] if m else np.zeros(len(lengths)) for m in stored])
    colour = look["colour"]
    ax.plot(lengths, seeds.T, color=colour, ls=look["ls"], lw=0.6, alpha=0.4)
    ax.plot(lengths, np.median(seeds, 0), color=colour, ls=look["ls"], lw=1.7)


def atlas_plate(cells: list[Cell], keys: list[str]) -> Plate | None:
    """Where a study has several token tasks."""
    row_keys = [key for key in keys if key.startswith(("data.", "eval."))]
    column_keys = [key for key in keys if key not in row_keys]
    rows, columns = grouped(cells, row_keys), grouped(cells, column_keys)
    if len(levels(cells, "data.task")) < 2 or max(len(rows), len(columns)) > MAX_SIDE:
        return None
    names = [_name(group[0], row_keys) for group in rows.values()]
    width = 0.46 * len(columns) + 0.04 * max(map(len, names)) + 0.2
    figure, grid = style.panels(1, 2, width, 0.3 * len(rows) + 1.2, sharey=True)
    parts = {"fit_accuracy": "Lengths up to T", "unseen_accuracy": "Lengths beyond T"}
    for ax, (column, title) in zip(grid[0], parts.items(), strict=True):
        for cell in cells:
            place = list(columns).index(cell.at(column_keys)), list(rows).index(cell.at(row_keys))
            _draw_stripes(ax, *place, cell, column)
        ax.set(title=title, xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
        ax.set_yticks(range(len(rows)), names)
        style.name_ticks(ax, [_name(group[0], column_keys) for group in columns.values()], 0.46)
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
    figure.colorbar(_SCALE, ax=grid, label="Exact match", pad=0.015, aspect=30)
    caption = (
        "Exact match, as a mean over the tested lengths: a stripe for each seed, and their median."
    )
    return Plate("atlas", "Every task against every learner", caption, figure)


def _draw_stripes(ax: Axes, x: int, y: int, cell: Cell, column: str) -> None:
    scores = np.sort(cell.values(column))
    scores = scores[~np.isnan(scores)]
    if not scores.size:
        return
    each = 0.94 / cell.planned
    stripes = [(x - 0.47 + i * each, each) for i in range(len(scores))]
    ax.broken_barh(stripes, (y - 0.46, 0.92), facecolors=_SCALE.to_rgba(scores), linewidth=0)
    chip = {"boxstyle": "square,pad=0.1", "facecolor": "white", "alpha": 0.85, "lw": 0}
    text = words.share(float(np.median(scores)))
    ax.text(x, y, text, ha="center", va="center_baseline", fontsize=7, bbox=chip, in_layout=False)
