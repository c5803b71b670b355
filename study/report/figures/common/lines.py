"""The styles of lines, their entries in a legend, and the guides on figures of errors."""

from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.lines import Line2D

from study.report import labels
from study.report.figures.common import scales
from study.report.figures.common.layout import PanelFigure
from study.report.views import View
from study.results.by_cell.cells import Cell, group_cells, is_ordered, levels

Style = dict[str, Any]  # keyword arguments of `plot`
GREY = "#555555"  # of guide lines and hatches
DASHED: Style = {"color": GREY, "ls": "--", "lw": 0.8}
DOTTED: Style = {"color": GREY, "ls": ":", "lw": 0.8}
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def legend_entry(label: str, style: Style) -> Line2D:
    return Line2D([], [], label=label, **style)


def line_styles(count: int, ordered: bool = False) -> list[Style]:
    """Return shades for ordered values, and else the theme's colours with one dash per round."""
    if ordered and count > 1:
        return [{"color": x, "ls": "-"} for x in colormaps["viridis"](np.linspace(0, 0.88, count))]
    colours = rcParams["axes.prop_cycle"].by_key().get("color") or ["black"]
    styles = [{"color": colour, "ls": dashes} for dashes in _DASHES for colour in colours]
    return [styles[i % len(styles)] for i in range(count)]


class Lines:
    """The lines of a figure, one for each value of a setting, styled alike in every panel."""

    def __init__(self, cells: list[Cell], key: str | None) -> None:
        self.key, self.values = key or "", levels(cells, key)
        styles = line_styles(len(self.values), is_ordered(cells, key))
        self.styles = dict(zip(self.values, styles, strict=True))

    def split(self, cells: list[Cell]) -> list[tuple[Style, list[Cell]]]:
        """Return the style and the cells of each line that these cells have."""
        groups = group_cells(cells, [self.key])
        return [(style, groups[x,]) for x, style in self.styles.items() if (x,) in groups]

    def entries(self) -> list[Line2D]:
        key, styles = self.key, self.styles
        return [legend_entry(labels.describe({key: x}, [key]), styles[x]) for x in styles if key]


def finish_errors(figure: PanelFigure, view: View, entries: list[Line2D]) -> None:
    """Mark the input-blind baseline and the tolerance, and add the scale, legend and title."""
    for ax in figure.panels:
        ax.axhline(1, zorder=0, **DASHED)
        for tolerance in levels(view.cells, "eval.tolerance"):
            ax.axhline(tolerance, zorder=0, **DOTTED)
    scales.log_scale(figure)
    guides = legend_entry("input-blind guess", DASHED), legend_entry("tolerance", DOTTED)
    figure.add_legend([*entries, *figure.labelled_lines(), *guides])
    figure.add_title(view.title)
