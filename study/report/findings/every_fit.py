"""The findings on the exact fits other than those that training found."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator

from study.report import labels
from study.report.views import View
from study.results.by_cell.cells import T, any_searched, levels
from study.results.by_cell.frontiers import EveryFitBounds, Frontier, frontiers
from study.results.by_trial.columns import Row
from study.support import wording


def counterexample_findings(rows: list[Row]) -> Iterator[str]:
    """Say what the searches found, and how hard they tried."""
    # A learner that is judged at several tolerances counts once, at the strictest.
    ordered = sorted(rows, key=lambda row: -row["eval.tolerance"])
    if not (searched := {row["id"]: row for row in ordered if row.get("counterexample")}.values()):
        return
    counts = Counter(row["counterexample"] for row in searched)
    text = (
        f"Of {wording.counted(len(searched), 'learner')} with an exact fit that generalizes, "
        f"{counts['found'] or 'none'} {'has' if counts['found'] < 2 else 'have'} a known "
        "counterexample: another exact fit, which fails."
    )
    if tries := sorted({r["worst_fit_tries"] for r in searched if r["counterexample"] != "found"}):
        near = f", though for {counts['near']:,} a nearly exact fit fails" if counts["near"] else ""
        text += (
            f" For {counts['near'] + counts['none']:,}, the search found none in "
            f"{labels.value_range(tries)} tries{near}. That is no proof, and it tries only weights "
            "of moderate size."
        )
    yield text


def every_fit_frontiers(view: View) -> Iterator[str]:
    """Say for each panel of a view along T which T every exact fit needs."""
    titles = defaultdict(list)
    for title, cells in zip(view.panel_titles, view.panels, strict=True):
        if any_searched(cells) and (found := frontiers(cells, [T, view.y or ""])):
            titles[_describe(found, view.y or "")].append(title)
    for text, alike in titles.items():
        whose = f" ({wording.listing(alike)})" if view.panel else ""
        yield f"Failing exact fits{whose}: {text}."


def _describe(found: list[Frontier], key: str) -> str:
    bounds = {frontier.cells[0].settings.get(key): frontier.every_fit for frontier in found}
    if not key:
        return _needs(found[0].every_fit)
    order = levels([frontier.cells[0] for frontier in found], key)
    parts = (
        f"{wording.listing(labels.value(key, x) for x in run)}, {_needs(alike)}"
        for alike, run in itertools.groupby(order, bounds.__getitem__)
    )
    return f"at {labels.short_label(key)} {'; at '.join(parts)}"


def _needs(bounds: EveryFitBounds) -> str:
    fails_at, none_from = bounds
    if fails_at is None:
        return f"none was found from T = {none_from}" if none_from else "too few were searched"
    later = f", and none was found from T = {none_from}" if none_from else ""
    return f"one exists at T = {fails_at}{later}"
