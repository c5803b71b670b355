"""A measurement against one setting. Dots are seeds, and lines join their medians."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from study.report import labels
from study.report.figures import layout, scales
from study.report.figures.gap import GAP_CAPTION, mark_gap_share
from study.report.figures.layout import Plate, Sheet
from study.report.views import View
from study.results.by_cell.cells import Cell, T, grouped, is_ordered, levels
from study.store.formats import Record
from study.support import wording

EXTRAPOLATION = "Extrapolation error (normalized)"
_DASHED: dict[str, Any] = {"ls": "--", "lw": 0.8}
_DOTTED: dict[str, Any] = {"ls": ":", "lw": 0.8}
_CONTROL: dict[str, Any] = {"ls": "", "marker": "s", "ms": 5, "mfc": "none"}
LineLook = dict[str, Any]


class Lines:
    """One line for each value of a setting, with the same look in every panel."""

    def __init__(self, cells: list[Cell], key: str | None) -> None:
        self.key, values = key, levels(cells, key)
        looks = scales.line_looks(len(values), is_ordered(cells, key))
        self.looks = dict(zip(values, looks, strict=True))

    def of(self, cells: list[Cell]) -> list[tuple[LineLook, list[Cell]]]:
        groups = grouped(cells, [self.key or ""])
        return [(look, groups[value,]) for value, look in self.looks.items() if (value,) in groups]

    def nudge(self, look: LineLook) -> float:
        """A shift along x, so that the dots of two lines do not hide each other."""
        rank = [other is look for other in self.looks.values()].index(True)
        return 0.4 * ((rank + 0.5) / len(self.looks) - 0.5)

    @property
    def entries(self) -> list[Line2D]:
        if self.key is None:
            return []
        names = (labels.brief({self.key: x}, [self.key]) for x in self.looks)
        return [
            scales.key_entry(name, **look)
            for name, look in zip(names, self.looks.values(), strict=True)
        ]


def _draw(
    ax: Axes,
    cells: list[Cell],
    where: Callable[[Cell], float],
    column: str,
    look: LineLook,
    joined: bool = True,
) -> None:
    cells = sorted(cells, key=where)
    drawn = scales.clipped if column.endswith("mse") else np.asarray
    dots = [(where(cell), value) for cell in cells for value in cell.values(column)]
    if dots:
        x, y = zip(*dots, strict=True)
        ax.plot(x, drawn(y), "o", ms=2.5, alpha=0.55, mew=0, color=look["color"])
        medians = drawn([cell.median(column).value for cell in cells])
        if not joined or len(cells) == 1:
            look = look | {"ls": "", "marker": "_", "ms": 12}
        ax.plot([where(cell) for cell in cells], medians, **look)


def finish_errors(sheet: Sheet, axes: list[Axes], view: View, entries: list[Line2D]) -> None:
    """Marks the input-blind baseline and the tolerance, then scales and explains."""
    for ax in axes:
        ax.axhline(1, color=scales.GUIDE, zorder=0, **_DASHED)
        for tolerance in levels(view.cells, "eval.tolerance"):
            ax.axhline(tolerance, color=scales.GUIDE, zorder=0, **_DOTTED)
    scales.log_scale(axes, "y")
    guides = (
        scales.key_entry("input-blind guess", **_DASHED),
        scales.key_entry("tolerance", **_DOTTED),
    )
    layout.add_legend(sheet, [*entries, *guides])
    layout.set_title(sheet, view.held_text)


def parameters_plate(view: View, records: Mapping[str, Record]) -> Plate:
    sheet, axes = layout.wrapped_panels(len(view.panels()))
    lines, extra = Lines(view.cells, view.y), {}

    def parameters(cell: Cell) -> float:
        return cell.median("parameters").value

    for ax, (_, cells) in zip(axes, view.panels(), strict=True):
        for look, line in lines.of(cells):
            _draw(ax, line, parameters, "extrapolation_nmse", look)
        stored = [record for cell in cells for record in cell.among(records)]
        for size in {record.teacher_parameters for record in stored} - {None}:
            extra["teacher"] = ax.axvline(
                size or 0, color="black", lw=0.8, zorder=1, label="teacher's size"
            )
        controls = np.array([(parameters(c), c.median("control_nmse").value) for c in cells])
        if not np.isnan(controls[:, 1]).all():
            ax.plot(controls[:, 0], scales.clipped(controls[:, 1]), color="black", **_CONTROL)
            extra["control"] = scales.key_entry("trained at the test length", "black", **_CONTROL)
    scales.count_scale(axes)
    layout.title_panels(sheet, axes, view.titles)
    layout.label_panels(sheet, axes, "Learner parameters", EXTRAPOLATION)
    finish_errors(sheet, axes, view, [*lines.entries, *extra.values()])
    caption = f"As {labels.short_label(view.x or '')} grows. Dots are seeds; lines join medians."
    return Plate("parameters", "Error against parameter count", caption, sheet)


class _Along:
    """The view's x, with its values spaced evenly."""

    def __init__(self, view: View) -> None:
        assert view.x
        self.key, self.values = view.x, levels(view.cells, view.x)
        self.lines, self.joined = Lines(view.cells, view.y), is_ordered(view.cells, view.x)

    def place(self, cell: Cell) -> int:
        return self.values.index(cell.settings.get(self.key))

    def draw(self, ax: Axes, cells: list[Cell], column: str, **marks: Any) -> None:
        for look, line in self.lines.of(cells):
            self._draw_line(ax, line, column, look | marks, self.lines.nudge(look))

    def _draw_line(
        self, ax: Axes, line: list[Cell], column: str, look: LineLook, nudge: float
    ) -> None:
        _draw(ax, line, lambda cell: self.place(cell) + nudge, column, look, self.joined)

    def label(self, sheet: Sheet, axes: list[Axes]) -> None:
        names = [labels.value(self.key, x) for x in self.values]
        for ax in axes:
            ax.set_xlim(-0.5, len(names) - 0.5)
            layout.name_ticks(ax, names, 0.9 * sheet.panel_width / len(names))
        sheet.grow(sheet.rows * layout.depth_of_ticks(axes[0]))
        layout.label_panels(sheet, axes, labels.label(self.key))


def axis_plate(view: View, name: str) -> Plate:
    """Fit and extrapolation error along the view's x."""
    along, strips, extra = _Along(view), view.panels(), {}
    width = max(2.5, 0.3 * len(along.values))
    sheet, (fits, fars) = layout.panels(
        2, len(strips), width, 2.2, abreast=4, sharex=True, sharey=True
    )
    for (_, cells), fit, far in zip(strips, fits, fars, strict=True):
        along.draw(fit, cells, "fit_nmse")
        along.draw(far, cells, "extrapolation_nmse")
        for look, line in along.lines.of(cells):
            for cell in line:
                if entry := mark_gap_share(far, cell, along.place(cell) + along.lines.nudge(look)):
                    extra["share"] = entry
    along.label(sheet, fars)
    layout.title_panels(sheet, fits, view.titles)
    layout.label_panels(sheet, fits, y="Fit error (normalized)")
    layout.label_panels(sheet, fars, y=EXTRAPOLATION)
    finish_errors(sheet, [*fits, *fars], view, [*along.lines.entries, *extra.values()])
    caption = "Dots are seeds, with their medians." + (GAP_CAPTION if extra else "")
    return Plate(name, f"Error against {labels.short_label(along.key)}", caption, sheet)


def horizon_plate(view: View) -> Plate | None:
    if not view.x or all(row.get("horizon") is None for c in view.cells for row in c.rows):
        return None
    along, ends = _Along(view), levels(view.cells, "eval.length")
    sheet, axes = layout.wrapped_panels(len(view.panels()))
    for ax, (_, cells) in zip(axes, view.panels(), strict=True):
        along.draw(ax, cells, "horizon", marker="s", ms=4, zorder=3)  # Lines often coincide.
        for end in levels(cells, "eval.length"):
            ax.axhline(end, color=scales.GUIDE, zorder=0, **_DASHED)
        for place, length in {(along.place(cell), cell.settings[T]) for cell in cells}:
            ax.plot([place - 0.4, place + 0.4], [length] * 2, color=scales.GUIDE, **_DOTTED)
    scales.length_scale(axes, levels(view.cells, T)[0], ends[-1])
    along.label(sheet, axes)
    layout.title_panels(sheet, axes, view.titles)
    layout.label_panels(sheet, axes, y="Horizon")
    guides = scales.key_entry("test length", **_DASHED), scales.key_entry("horizon = T", **_DOTTED)
    layout.add_legend(sheet, [*along.lines.entries, *guides])
    layout.set_title(sheet, view.held_text)
    against = wording.listing(labels.short_label(key) for key in (view.x, view.y) if key)
    caption = (
        "The horizon is how far a learner stays within the tolerance. It is 0 where the learner "
        "misses it at T, and the test length is the most that can be measured. Dots are seeds, "
        "and the larger marks are their medians."
    )
    return Plate("horizon", f"The horizon against {against}", caption, sheet)
