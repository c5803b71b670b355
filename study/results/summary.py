"""The tables by cell: the summary, and the frontier."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from study.results.cells import Cell, T, grouped
from study.results.statistics import wilson
from study.results.tables import frame
from study.results.verdicts import VERDICTS

_WITH_INTERVAL = ("fit_nmse", "extrapolation_nmse")
_MEDIAN_ONLY = (
    "parameters",
    "test_mse",
    "horizon",
    "r2",
    "r2_untrained",
    "r2_transfer",
    "gap_share",
    "extrapolation_accuracy",
    "unseen_accuracy",
    "segregation",
)


def _share(cell: Cell | None) -> dict[str, Any]:
    if cell is None or not cell.rows:
        return dict.fromkeys(("share", "share_low", "share_high"))
    successes, count = cell.verdicts["generalizes"], len(cell.rows)
    low, high = wilson(successes, count)
    return {"share": successes / count, "share_low": low, "share_high": high}


def summary_frame(cells: list[Cell], keys: list[str]) -> pd.DataFrame:
    rows = []
    for cell in cells:
        row = dict(zip(keys, cell.at(keys), strict=True)) | {
            "seeds": len(cell.rows),
            "measured": cell.measured,
        }
        row |= {verdict: cell.verdicts[verdict] for verdict in VERDICTS} | _share(cell)
        for name in _WITH_INTERVAL:
            value, low, high, coverage = cell.median(name)
            row |= {name: value, f"{name}_low": low, f"{name}_high": high}
        row["coverage"] = coverage
        rows.append(row | {n: float(cell.median(n).value) for n in (*_MEDIAN_ONLY, "control_nmse")})
    return frame(rows)


@dataclass(frozen=True)
class Frontier:
    """The cells that differ only in T, shortest first."""

    cells: list[Cell]

    @property
    def first(self) -> Cell | None:
        """The shortest that generalizes in most seeds."""
        return next((cell for cell in self.cells if cell.generalizes), None)

    @property
    def shortest(self) -> int | None:
        return self.first.settings[T] if self.first else None

    @property
    def note(self) -> str:
        cut = self.cells.index(self.first) if self.first else len(self.cells)
        before, after = self.cells[:cut], self.cells[cut:]
        relapses = [str(c.settings[T]) for c in after if not c.generalizes and not c.undecided]
        if any(cell.undecided for cell in before):
            return "incomplete: seeds are missing"
        if any(cell.inconclusive for cell in before):
            return "inconclusive: labels are nearly constant"
        if relapses:
            return f"not monotonic: fails again at T = {', '.join(relapses)}"
        if any(cell.undecided for cell in after):
            return "longer T have yet to run"
        if self.first:
            return "" if before else "the shortest tried"
        verdicts = self.cells[-1].verdicts
        usual = max(verdicts.keys() - {"generalizes"}, key=lambda v: (verdicts[v], v))
        return f"{usual} at T = {self.cells[-1].settings[T]}"


def frontiers(cells: list[Cell], keys: list[str]) -> list[Frontier]:
    if T not in keys:
        return []
    groups = grouped(cells, [key for key in keys if key != T]).values()
    return [Frontier(sorted(g, key=lambda cell: cell.settings[T])) for g in groups if len(g) > 1]


def frontier_frame(found: list[Frontier], keys: list[str]) -> pd.DataFrame:
    others = [key for key in keys if key != T]
    return frame(
        [
            dict(zip(others, frontier.cells[0].at(others), strict=True))
            | {"shortest_train_length": frontier.shortest}
            | _share(frontier.first)
            | {"note": frontier.note}
            for frontier in found
        ]
    )
