"""The contents of summary.csv and frontier.csv."""

import pandas as pd

from study.results.by_cell.cells import Cell, T
from study.results.by_cell.frontiers import Frontier, Pattern
from study.results.by_cell.statistics import mean_and_sd, wilson_interval
from study.results.by_trial.causes import CAUSES, CONVERGENCES
from study.results.by_trial.columns import COLUMNS, Row
from study.results.by_trial.tables import rows_frame
from study.results.by_trial.verdicts import VERDICTS

_WITH_INTERVAL = ("fit_nmse", "extrapolation_nmse")


def _share(cell: Cell | None) -> Row:
    if cell is None or not cell.measured:
        return dict.fromkeys(("share", "share_low", "share_high"))
    successes, count = cell.verdicts["generalizes"], cell.measured
    low, high = wilson_interval(successes, count)
    return {"share": successes / count, "share_low": low, "share_high": high}


def summary_frame(cells: list[Cell], keys: list[str]) -> pd.DataFrame:
    summarized = [x.name for x in COLUMNS.values() if x.summarized and x.kind != "text"]
    rows = []
    for cell in cells:
        row = cell.select(keys) | {"seeds": len(cell.rows), "measured": cell.measured}
        row |= {verdict: cell.verdicts[verdict] for verdict in VERDICTS} | _share(cell)
        for name in _WITH_INTERVAL:
            value, low, high, coverage = cell.median(name)
            row |= {name: value, f"{name}_low": low, f"{name}_high": high}
        row["coverage"] = coverage
        row |= {name: float(cell.median(name).value) for name in summarized}
        converged, causes = cell.counts("convergence"), cell.counts("cause")
        row |= {x: converged[x] for x in CONVERGENCES} | {x: causes[x] for x in CAUSES}
        for name in (*_WITH_INTERVAL, *summarized):
            row[f"{name}_mean"], row[f"{name}_sd"] = map(float, mean_and_sd(cell.values(name)))
        rows.append(row)
    return rows_frame(rows)


def frontier_note(frontier: Frontier) -> str:
    """Return what a reader must know beside the shortest T that generalizes."""
    if frontier.doubt is Pattern.INCOMPLETE:
        return "incomplete: seeds are missing"
    if frontier.doubt is Pattern.INCONCLUSIVE:
        return "inconclusive: labels are nearly constant"
    unsettled = [x for x in frontier.unsettled if x not in frontier.unfinished]
    notes = {"not monotonic: fails again": frontier.relapses, "unsettled": unsettled}
    if any(notes.values()):
        return "; ".join(f"{x} at T = {', '.join(map(str, at))}" for x, at in notes.items() if at)
    if frontier.pattern is Pattern.INCOMPLETE:
        return "longer T have yet to run"
    if frontier.first:
        return "the shortest tried" if frontier.first is frontier.cells[0] else ""
    verdicts = frontier.cells[-1].verdicts
    usual = max(verdicts.keys() - {"generalizes"}, key=lambda v: (verdicts[v], v))
    return f"{usual} at T = {frontier.values[-1]}"


def frontier_frame(found: list[Frontier], keys: list[str]) -> pd.DataFrame:
    others, rows = [key for key in keys if key != T], []
    for frontier in found:
        row = frontier.cells[0].select(others) | {"shortest_train_length": frontier.onset}
        rows.append(row | _share(frontier.first) | {"note": frontier_note(frontier)})
    return rows_frame(rows)
