"""The scales of errors, counts and lengths, along an axis or on a colour bar."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FixedLocator, NullLocator
from numpy.typing import ArrayLike, NDArray

from study.report.figures.common import theme
from study.report.figures.common.layout import PanelFigure
from study.results.by_cell.cells import Cell, all_on_tokens

LOWEST, HIGHEST = 1e-32, 1e3  # Errors beyond these are drawn at them.
COLOUR_BAR = ScalarMappable(Normalize(0, 1), "viridis")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def clipped(errors: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(errors, dtype=np.float64).clip(LOWEST, HIGHEST)


def power_of_ten(exponent: int) -> str:
    """Label a tick with its power of ten: as 1e-8 in a paper, where superscripts are too small."""
    text = f"1e{exponent}" if theme.page_width() else "10" + str(exponent).translate(_SUPERSCRIPTS)
    return {0: "1", 1: "10"}.get(exponent, text)


class ErrorScale:
    """A colour bar for errors, which is logarithmic between its evenly spaced ticks."""

    def __init__(self, cells: list[Cell]) -> None:
        # Counted mistakes span a few decades. Squared errors need room for exact fits too.
        self.decades = [-3, -2, -1, 0] if all_on_tokens(cells) else [-30, -16, -8, -4, -2, 0]
        self.ticks = [i / (len(self.decades) - 1) for i in range(len(self.decades))]
        lowest, *between, highest = map(power_of_ten, self.decades)
        self.labels = [f"≤ {lowest}", *between, f"≥ {highest}"]

    def shade(self, error: float) -> float:
        """Return the error's place on the colour bar, from 0 to 1."""
        return float(np.interp(math.log10(max(error, LOWEST)), self.decades, self.ticks))


def log_scale(figure: PanelFigure, side: str = "y") -> None:
    """Give panels that share a scale whole decades around all the errors that they hold."""
    ends = np.array([getattr(ax.dataLim, f"interval{side}") for ax in figure.panels])
    ends = ends[np.isfinite(ends) & (ends > 0)]
    low = math.floor(math.log10(ends.min())) if ends.size else -2
    if floored := bool((ends <= LOWEST).any()):
        low = _lift_zeros([line for ax in figure.panels for line in ax.lines], side)
    high = max(low + 1, math.ceil(math.log10(ends.max()))) if ends.size else 0
    most_ticks = figure.panel_height / 0.3 if side == "y" else figure.panel_width / 0.6
    stride = math.ceil((high - low) / max(2, min(7, int(most_ticks))))
    top = high if 10.0**high == HIGHEST else high // stride * stride
    bottom = low + stride if floored else low
    ticks = {10.0**e: power_of_ten(e) for e in range(top, bottom - 1, -stride)}
    if HIGHEST in ticks:
        ticks[HIGHEST] = f"≥ {ticks[HIGHEST]}"
    if floored:
        ticks[10.0**low] = f"≤ {power_of_ten(low)}"
    margin = (high - low) * 0.03
    limits = 10 ** (low - margin), 10 ** (high + margin)
    figure.panels[0].set(**{f"{side}scale": "log", f"{side}lim": limits})
    for ax in figure.panels:
        _fix_ticks(getattr(ax, f"{side}axis"), list(ticks), lambda x, _: ticks.get(x, ""))


def _lift_zeros(lines: list[Line2D], side: str) -> int:
    """Move errors of zero, which would stretch the scale, to a decade below the rest. Return it."""
    values = [np.asarray(getattr(line, f"get_{side}data")(), dtype=np.float64) for line in lines]
    least = min(x[x > LOWEST].min(initial=1) for x in values)
    low = max(math.floor(math.log10(least)) - 1, round(math.log10(LOWEST)))
    for line, x in zip(lines, values, strict=True):
        getattr(line, f"set_{side}data")(np.where(x == LOWEST, 10.0**low, x))
    return low


def count_scale(axes: Iterable[Axes]) -> None:
    """Make x logarithmic, for positions and counts of parameters."""
    for ax in axes:
        ax.set_xscale("log")
        low, high = ax.get_xlim()
        for multiples in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)):
            ticks = [m * 10**e for e in range(10) for m in multiples if low <= m * 10**e <= high]
            if len(ticks) >= 3 or (len(ticks) == 2 and len(multiples) > 2):
                break
        _fix_ticks(ax.xaxis, ticks or [round(math.sqrt(low * high))], EngFormatter(sep=""))


def length_scale(ax: Axes, shortest: int, longest: int) -> None:
    """Scale y for lengths from 0, logarithmically from 1 on if they span more than a decade."""
    if longest <= 10 * shortest:
        ax.set_ylim(-0.04 * longest, 1.06 * longest)
        ax.locator_params(axis="y", integer=True, nbins=5)
        return
    ax.set_yscale("symlog", linthresh=1, linscale=0.4)
    ax.set_ylim(-0.25, 1.25 * longest)
    multiples = (1, 3) if longest < 1000 else (1,)
    ticks = [m * 10**e for e in range(7) for m in multiples if m * 10**e <= longest]
    _fix_ticks(ax.yaxis, [0, *ticks], EngFormatter(sep=""))


def steps_scale(ax: Axes, never: int) -> None:
    """Make y logarithmic for counts of steps, with a tick at `never` for what took too many."""
    ax.set(yscale="log", ylim=(min(150, never / 4), 1.3 * never))
    ticks = [m * 10**e for e in range(2, 8) for m in (1, 2, 5) if 150 < m * 10**e <= never / 2]
    _fix_ticks(
        ax.yaxis, [*ticks, never], lambda x, _: "not\nreached" if x == never else f"{x:,.0f}"
    )


def _fix_ticks(axis: Axis, ticks: Sequence[float], formatter: Any) -> None:
    axis.set_major_locator(FixedLocator(ticks))
    axis.set_major_formatter(formatter)
    axis.set_minor_locator(NullLocator())
