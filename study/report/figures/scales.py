"""The colours and the scales that all figures share."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator
from numpy.typing import ArrayLike, NDArray

from study.report.figures import theme
from study.report.figures.layout import Sheet

GUIDE = "#555555"
LOWEST, HIGHEST = 1e-32, 1e3  # errors beyond these are drawn at them
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def key_entry(label: str, color: Any = GUIDE, **drawn: Any) -> Line2D:
    return Line2D([], [], color=color, label=label, **drawn)


def line_looks(count: int, ordered: bool = False) -> list[dict[str, Any]]:
    """How to draw that many lines. Names take the style's colours, and then other dashes."""
    if ordered and count > 1:
        return [{"color": x, "ls": "-"} for x in colormaps["viridis"](np.linspace(0, 0.88, count))]
    named = rcParams["axes.prop_cycle"].by_key().get("color") or ["black"]
    return [
        {"color": named[i % len(named)], "ls": _DASHES[i // len(named) % len(_DASHES)]}
        for i in range(count)
    ]


def clipped(errors: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(errors, dtype=np.float64).clip(LOWEST, HIGHEST)


def power_of_ten(value: float) -> str:
    """Label a tick with its power of ten: as 1e-8 in a paper, where superscripts are too small."""
    exponent = round(math.log10(value))
    text = f"1e{exponent}" if theme.page_width() else "10" + str(exponent).translate(_SUPERSCRIPTS)
    return {0: "1", 1: "10"}.get(exponent, text)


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
    sheet = cast(Sheet, axes[0].figure)
    room = sheet.panel_height / 0.3 if side == "y" else sheet.panel_width / 0.6  # for so many ticks
    stride = math.ceil((high - low) / max(2, min(7, int(room))))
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


def length_scale(axes: Sequence[Axes], shortest: int, longest: int) -> None:
    """A shared y for lengths from 0, logarithmic from 1 on where they span more than a decade."""
    ax = axes[0]
    if longest <= 10 * shortest:
        ax.set_ylim(-0.04 * longest, 1.06 * longest)
        ax.locator_params(axis="y", integer=True, nbins=5)
        return
    ax.set_yscale("symlog", linthresh=1, linscale=0.4)
    ax.set_ylim(-0.25, 1.25 * longest)
    steps = (1, 3) if longest < 1000 else (1,)
    ticks = [m * 10**e for e in range(7) for m in steps if m * 10**e <= longest]
    for ax in axes:
        fix_ticks(ax.yaxis, [0, *ticks], _count)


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
