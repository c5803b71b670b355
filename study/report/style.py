"""One look for every figure. Named values use Okabe and Ito's colours, and ordered ones viridis."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator
from numpy.typing import ArrayLike, NDArray

RC: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a user's text is a $
    "font.size": 9,
    "axes.titlesize": 10,
    "figure.titlesize": 10,
    "figure.labelsize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "hatch.linewidth": 0.4,
    "pdf.fonttype": 42,  # TrueType, which publishers ask for
    "savefig.dpi": 150,
}
GUIDE = "#555555"
LOWEST, HIGHEST = 1e-32, 1e3  # errors beyond these are drawn at them
_NAMED = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Plate:
    """A figure, with the name of its files and what the report says of it."""

    name: str
    heading: str
    caption: str
    figure: Figure


def panels(
    rows: int, columns: int, width: float, height: float, **shared: Any
) -> tuple[Figure, Any]:
    """`width` and `height` are of one panel, in inches."""
    figure = Figure((max(6.5, columns * width + 1), rows * height + 1.2), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def wrapped_panels(count: int, sharex: bool = True) -> tuple[Figure, list[Axes]]:
    """At most four to a row, with the y scale shared."""
    rows = math.ceil(count / 4)
    columns = math.ceil(count / rows)
    figure, grid = panels(rows, columns, 2.5, 2.6, sharex=sharex, sharey=True)
    for spare in range(count, rows * columns):
        grid.flat[spare].remove()
        grid.flat[spare - columns].tick_params(labelbottom=True)
    return figure, list(grid.flat[:count])


def wrap(text: str, inches: float) -> str:
    return textwrap.fill(text, max(12, int(inches * 12.5)))


def label_panels(axes: Iterable[Axes], x: str, y: str) -> None:
    for ax in axes:
        ax.set_xlabel(wrap(x, 2.8))
        if (place := ax.get_subplotspec()) and place.is_first_col():
            ax.set_ylabel(y)


def set_title(figure: Figure, text: str) -> None:
    if text:
        figure.suptitle(wrap(text, figure.get_figwidth() - 0.6))


def add_legend(figure: Figure, entries: Sequence[Artist]) -> None:
    labels = [wrap(str(entry.get_label()), 3) for entry in entries]
    longest = max(len(line) for text in labels for line in text.split("\n"))
    fitting = max(1, int(figure.get_figwidth() / (0.6 + longest * 0.068)))
    rows = math.ceil(len(entries) / fitting)
    figure.set_figheight(figure.get_figheight() + 0.2 * (rows - 1))
    figure.legend(entries, labels, loc="outside lower center", ncols=math.ceil(len(entries) / rows))


def key_entry(label: str, colour: Any = GUIDE, **look: Any) -> Line2D:
    return Line2D([], [], color=colour, label=label, **look)


def colours(values: Sequence[Any]) -> dict[Any, Any]:
    numeric = all(isinstance(value, int | float) or value is None for value in values)
    if len(values) > 1 and (numeric or len(values) > len(_NAMED)):
        return dict(
            zip(values, colormaps["viridis"](np.linspace(0, 0.88, len(values))), strict=True)
        )
    return dict(zip(values, _NAMED, strict=False))


def line_looks(count: int) -> list[dict[str, Any]]:
    """A colour and a dash for each of that many named lines. Yellow is too pale for a line."""
    named = _NAMED[:-1]
    return [
        {"colour": named[i % len(named)], "ls": "--" if i >= len(named) else "-"}
        for i in range(count)
    ]


def clipped(errors: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(errors, dtype=np.float64).clip(LOWEST, HIGHEST)


def power_of_ten(value: float) -> str:
    exponent = round(math.log10(value))
    return {0: "1", 1: "10"}.get(exponent, "10" + str(exponent).translate(_SUPERSCRIPTS))


def log_scale(axes: Iterable[Axes], side: str) -> None:
    """For errors, on panels that share the scale: whole decades around all that they hold.

    Errors of zero are drawn a decade below all others, so that they do not stretch the scale.
    """
    axes = list(axes)
    ends = np.array([getattr(ax.dataLim, f"interval{side}") for ax in axes])
    ends = ends[np.isfinite(ends) & (ends > 0)]
    low = math.floor(math.log10(ends.min())) if ends.size else -2
    if floored := bool((ends <= LOWEST).any()):
        low = _lift_the_lowest([line for ax in axes for line in ax.lines], side)
    high = max(low + 1, math.ceil(math.log10(ends.max()))) if ends.size else 0
    stride = math.ceil((high - low) / (7 if side == "y" else 4))
    top = high if 10.0**high == HIGHEST else high // stride * stride
    ticks = {
        10.0**e: power_of_ten(10.0**e) for e in range(top, low - 1 + floored * stride, -stride)
    }
    ticks |= {HIGHEST: f"≥ {power_of_ten(HIGHEST)}"} if HIGHEST in ticks else {}
    ticks |= {10.0**low: f"≤ {power_of_ten(10.0**low)}"} if floored else {}
    ax, margin = axes[0], (high - low) * 0.03
    ax.set(**{f"{side}scale": "log", f"{side}lim": (10 ** (low - margin), 10 ** (high + margin))})
    for ax in axes:
        fix_ticks(getattr(ax, f"{side}axis"), list(ticks), lambda x, _: ticks.get(x, ""))


def _lift_the_lowest(lines: list[Line2D], side: str) -> int:
    """Returns the exponent at which it has drawn the errors that were at `LOWEST`."""
    values = [np.asarray(getattr(line, f"get_{side}data")(), dtype=np.float64) for line in lines]
    least = min(x[x > LOWEST].min(initial=1) for x in values)
    low = max(math.floor(math.log10(least)) - 1, round(math.log10(LOWEST)))
    for line, x in zip(lines, values, strict=True):
        getattr(line, f"set_{side}data")(np.where(x == LOWEST, 10.0**low, x))
    return low


def count_scale(axes: Iterable[Axes]) -> None:
    """A logarithmic x for positions and parameter counts."""
    for ax in axes:
        ax.set_xscale("log")
        low, high = ax.get_xlim()
        for multiples in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)):
            ticks = [m * 10**e for e in range(10) for m in multiples if low <= m * 10**e <= high]
            if len(ticks) >= 3 or (len(ticks) == 2 and len(multiples) > 2):
                break
        fix_ticks(ax.xaxis, ticks or [round(math.sqrt(low * high))], _count)


def _count(value: float, _: Any = None) -> str:
    return (
        f"{value / 1e6:g}M"
        if value >= 1e6
        else f"{value / 1e3:g}k"
        if value >= 1e3
        else f"{value:g}"
    )


def fix_ticks(axis: Axis, ticks: Sequence[float], text: Any) -> None:
    axis.set_major_locator(FixedLocator(ticks))
    axis.set_major_formatter(FuncFormatter(text))
    axis.set_minor_locator(NullLocator())


def name_ticks(ax: Axes, names: list[str], inches_each: float) -> None:
    """At 0, 1, ... along x, slanted if they would touch."""
    crowded = max(map(len, names)) * 0.075 > inches_each
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), [wrap(n, 2) for n in names], **(slant if crowded else {}))
