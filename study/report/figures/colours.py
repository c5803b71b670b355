"""From a cell's seeds to its colour, for the map and for the page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from study.report.figures.scales import power_of_ten
from study.results.by_cell.cells import Cell, all_on_tokens
from study.results.by_trial.verdicts import JUDGED


def judged_seeds(cell: Cell) -> int:
    """Count the seeds whose verdict says how the learner generalizes, as a crash does not."""
    verdicts = cell.verdicts
    return sum(verdicts[name] for name in JUDGED)


def generalizing_share(cell: Cell) -> float:
    """Return the share of judged seeds that generalize, or NaN if the others could tip the cell."""
    good, judged = cell.verdicts["generalizes"], judged_seeds(cell)
    decided = cell.generalizes or 2 * (judged - good) >= cell.planned
    return good / judged if judged and decided else math.nan


def median_diverged(cell: Cell) -> bool:
    """Return whether the cell's medians are those of diverged seeds, and so were not measured."""
    return 0 < cell.measured <= 2 * cell.verdicts["diverged"]


@dataclass(frozen=True)
class ErrorScale:
    """Its ticks are evenly spaced, and it is logarithmic between them."""

    ticks: tuple[float, ...]

    @classmethod
    def of(cls, cells: Sequence[Cell]) -> "ErrorScale":
        """Squared errors need room for exact fits too. Counted mistakes span a few decades."""
        return cls(
            (1e-3, 1e-2, 0.1, 1) if all_on_tokens(cells) else (1e-30, 1e-16, 1e-8, 1e-4, 1e-2, 1)
        )

    @property
    def places(self) -> list[float]:
        return [i / (len(self.ticks) - 1) for i in range(len(self.ticks))]

    @property
    def labels(self) -> list[str]:
        lowest, *between, highest = map(power_of_ten, self.ticks)
        return [f"≤ {lowest}", *between, f"≥ {highest}"]

    def shade(self, error: float) -> float:
        """Its place on the colour bar, from 0 to 1."""
        decades = [math.log10(tick) for tick in self.ticks]
        return float(np.interp(math.log10(max(error, self.ticks[0])), decades, self.places))
