"""Figures of a measurement against one setting. Dots are seeds, and lines join their medians."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from study.report import labels
from study.report.figures.common import scales
from study.report.figures.common.layout import PanelFigure, name_ticks, titled_panels
from study.report.figures.common.lines import DASHED, DOTTED, Lines, Style, finish_errors
from study.report.views import View, rows_with
from study.results.by_cell.cells import Cell, T, is_ordered, levels
from study.settings.sections.train import trains_until_fit
from study.support import wording

GAP = "teacher.gap"
EXTRAPOLATION = "Extrapolation error (normalized)"
_CONTROL: Style = {"color": "black", "ls": "", "marker": "s", "ms": 5, "mfc": "none"}
_GAP_SHARE: Style = {"color": "black", "ls": "", "marker": "x", "ms": 5}


class _Trend(Lines):
    """A line for each value of a view's y, along the evenly spaced values of its x."""

    def __init__(self, view: View) -> None:
        super().__init__(view.cells, view.y)
        self.x_key, self.x_values = view.x or "", levels(view.cells, view.x)
        self.joined = is_ordered(view.cells, view.x)

    def place(self, cell: Cell) -> int:
        return self.x_values.index(cell.settings.get(self.x_key))

    def x(self, cell: Cell) -> float:
        """Return the cell's place, shifted so that the dots of two lines do not hide each other."""
        rank = self.values.index(cell.settings.get(self.key))
        return self.place(cell) + 0.4 * ((rank + 0.5) / len(self.values) - 0.5)

    def clip(self, column: str, values: ArrayLike) -> ArrayLike:
        return scales.clipped(values) if column.endswith("mse") else values

    def draw(self, ax: Axes, cells: list[Cell], column: str, marks: Style | None = None) -> None:
        clip = partial(self.clip, column)
        for style, line in self.split(cells):
            line = sorted(line, key=self.x)
            if dots := [(self.x(cell), value) for cell in line for value in cell.values(column)]:
                x, y = zip(*dots, strict=True)
                ax.plot(x, clip(y), "o", ms=2.5, alpha=0.55, mew=0, color=style["color"])
                style = style | (marks or {})
                if not self.joined or len(line) == 1:
                    style |= {"ls": "", "marker": "_", "ms": 12}
                medians = clip([cell.median(column).value for cell in line])
                ax.plot(list(map(self.x, line)), medians, **style)

    def label_x(self, figure: PanelFigure) -> None:
        names, axes = [labels.value(self.x_key, x) for x in self.x_values], figure.grid[-1]
        for ax in axes:
            ax.set_xlim(-0.5, len(names) - 0.5)
            name_ticks(ax, names, 0.9 * figure.panel_width / len(names))
        figure.grow_for_ticks(axes[0])
        figure.label_panels(axes, labels.label(self.x_key))


class _ParameterTrend(_Trend):
    """A trend that has each cell at its count of parameters."""

    def x(self, cell: Cell) -> float:
        return cell.median("parameters").value


def parameters_figure(view: View) -> PanelFigure:
    figure = titled_panels(view.panel_titles, "Learner parameters", EXTRAPOLATION)
    trend = _ParameterTrend(view)
    for ax, cells in zip(figure.panels, view.panels, strict=True):
        trend.draw(ax, cells, "extrapolation_nmse")
        for size in {x.teacher_parameters for c in cells for x in c.outlines} - {None}:
            ax.axvline(size or 0, color="black", lw=0.8, zorder=1, label="teacher's size")
        controls = scales.clipped([cell.median("control_nmse").value for cell in cells])
        if not np.isnan(controls).all():
            sizes = list(map(trend.x, cells))
            ax.plot(sizes, controls, label="trained at the test length", **_CONTROL)
    scales.count_scale(figure.panels)
    finish_errors(figure, view, trend.entries())
    caption = f"As {labels.short_label(trend.x_key)} grows. Dots are seeds; lines join medians."
    return figure.with_caption("Error against parameter count", caption)


class _StepsTrend(_Trend):
    """A trend that draws the seeds that never fitted above the largest budget."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.never = 2 * max(levels(view.cells, "train.max_steps"))

    def clip(self, column: str, values: ArrayLike) -> ArrayLike:
        return np.asarray(values).clip(max=self.never)


def steps_figure(view: View) -> PanelFigure | None:
    view = replace(view, cells=[cell for cell in view.cells if trains_until_fit(cell.settings)])
    if not view.x or not any(
        map(math.isfinite, (x["steps_to_fit"] for x in rows_with(view.cells, "steps_to_fit")))
    ):
        return None
    figure, trend = titled_panels(view.panel_titles, y="Steps to fit"), _StepsTrend(view)
    for ax, cells in zip(figure.panels, view.panels, strict=True):
        trend.draw(ax, cells, "steps_to_fit", {"marker": "s", "ms": 4, "zorder": 3})
        for budget in levels(cells, "train.max_steps"):
            ax.axhline(budget, zorder=0, label="train.max_steps", **DASHED)
    scales.steps_scale(figure.panels[0], trend.never)
    trend.label_x(figure)
    figure.add_legend([*trend.entries(), *figure.labelled_lines()])
    figure.add_title(view.title)
    caption = (
        "The steps, over all attempts, until a learner passed training's own check of the fit, "
        "which is stricter than the verdict's. Dots are seeds, and the larger marks are medians "
        "of all seeds."
    )
    return figure.with_caption(f"Steps to fit against {labels.short_label(view.x)}", caption)


def errors_figure(view: View) -> PanelFigure:
    """Draw the fit error above the extrapolation error, along the view's x."""
    trend, panels = _Trend(view), view.panels
    size = max(2.5, 0.3 * len(trend.x_values)), 2.2
    figure = PanelFigure((2, len(panels)), size, most_across=4, sharex=True, sharey=True)
    for cells, upper, lower in zip(panels, *figure.grid, strict=True):
        trend.draw(upper, cells, "fit_nmse")
        trend.draw(lower, cells, "extrapolation_nmse")
        for cell in (cell for cell in cells if cell.settings.get(GAP)):
            share = scales.clipped(cell.median("gap_share").value)
            lower.plot(trend.x(cell), share, label="gap's share of the variance", **_GAP_SHARE)
    trend.label_x(figure)
    figure.title_panels(figure.grid[0], view.panel_titles)
    figure.label_panels(figure.grid[0], y="Fit error (normalized)")
    figure.label_panels(figure.grid[1], y=EXTRAPOLATION)
    finish_errors(figure, view, trend.entries())
    caption = "Dots are seeds, with their medians."
    if any(levels(view.cells, GAP)):
        caption += (
            " The gap's share of the label variance, here at the test length, drifts with position "
            "in its own way for each family: compare families against it."
        )
    return figure.with_caption(f"Error against {labels.short_label(trend.x_key)}", caption)


def horizon_figure(view: View) -> PanelFigure | None:
    if not view.x or not rows_with(view.cells, "horizon"):
        return None
    figure, trend = titled_panels(view.panel_titles, y="Horizon"), _Trend(view)
    for ax, cells in zip(figure.panels, view.panels, strict=True):
        # Lines often coincide, so their points are marked.
        trend.draw(ax, cells, "horizon", {"marker": "s", "ms": 4, "zorder": 3})
        for end in levels(cells, "eval.length"):
            ax.axhline(end, zorder=0, label="test length", **DASHED)
        for place, length in {(trend.place(cell), cell.settings[T]) for cell in cells}:
            ax.plot([place - 0.4, place + 0.4], [length] * 2, label="horizon = T", **DOTTED)
    shortest, longest = levels(view.cells, T)[0], levels(view.cells, "eval.length")[-1]
    scales.length_scale(figure.panels[0], shortest, longest)
    trend.label_x(figure)
    figure.add_legend([*trend.entries(), *figure.labelled_lines()])
    figure.add_title(view.title)
    against = wording.listing(labels.short_label(key) for key in (view.x, view.y) if key)
    caption = (
        "The horizon is how far a learner stays within the tolerance. It is 0 where the learner "
        "misses it at T, and the test length is the most that can be measured. Dots are seeds, "
        "and the larger marks are their medians."
    )
    return figure.with_caption(f"The horizon against {against}", caption)
