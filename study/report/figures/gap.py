"""What the figures show of the realizability gap."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from study.report.figures import scales
from study.results.by_cell.cells import Cell

GAP = "teacher.gap"
GAP_CAPTION = (
    " The gap's share of the label variance, here at the test length, drifts with position in its "
    "own way for each family: compare families against it."
)
_LOOK: dict[str, Any] = {"ls": "", "marker": "x", "ms": 5}


def mark_gap_share(ax: Axes, cell: Cell, x: float) -> Line2D | None:
    """Returns the legend's entry, or None for a cell without a gap."""
    if not cell.settings.get(GAP):
        return None
    ax.plot(x, scales.clipped(cell.median("gap_share").value), color="black", **_LOOK)
    return scales.key_entry("gap's share of the variance", "black", **_LOOK)
