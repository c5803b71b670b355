"""What the report shows of a search."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from study.report import labels
from study.report.figures import layout, scales
from study.report.figures.layout import Plate
from study.report.findings.searches import search_title
from study.results.by_trial.verdicts import VERDICTS
from study.results.search.candidates import Candidate
from study.results.search.summary import SearchSummary

MAX_PANELS = 16
_CHOSEN, _OTHER = VERDICTS["generalizes"].colour, "#999999"


def search_plates(
    search_summaries: list[SearchSummary],
) -> Iterator[tuple[str, Callable[[], Plate | None]]]:
    shown = [a for a in search_summaries if any(c.state == "complete" for c in a.candidates)][
        :MAX_PANELS
    ]
    if shown and shown[0].search.mode != "frontier":
        cut = (
            f" The first {MAX_PANELS} cells are shown."
            if len(search_summaries) > MAX_PANELS
            else ""
        )
        for name, draw in {
            "pareto": _pareto,
            "progress": _progress,
            "importance": _importance,
        }.items():
            yield name, partial(draw, shown, cut)


def _drawn(objective: str, values: list[float]) -> np.ndarray:
    return scales.clipped(values) if objective.endswith("mse") else np.clip(values, -1, None)


def _scale(axes: list[Axes], objective: str) -> None:
    if objective.endswith("mse"):
        scales.log_scale(axes, "y")


def _pareto(search_summaries: list[SearchSummary], cut: str) -> Plate | None:
    (first, direction), *others = search_summaries[0].search.objectives.items()
    if not others:
        return None
    sheet, grid = layout.panels(
        len(others), len(search_summaries), 2.8, 2.5, abreast=4, sharey=True
    )
    entries: dict[str, Line2D] = {}
    for (other, _), row in zip(others, grid, strict=True):
        for summary, ax in zip(search_summaries, row, strict=True):

            def points(
                candidates: list[Candidate], other: str = other
            ) -> tuple[np.ndarray, np.ndarray]:
                done = [c for c in candidates if c.state == "complete"]
                x, y = ([c.value(name, direction) for c in done] for name in (other, first))
                return _drawn(other, x), _drawn(first, y)

            fresh = [candidate for candidate, _ in summary.reported]
            (entries["all"],) = ax.plot(
                *points(summary.candidates), ".", color=_OTHER, label="candidate"
            )
            (entries["front"],) = ax.plot(
                *points(summary.front),
                "o",
                mfc="none",
                color="black",
                label="Pareto-optimal in the search",
            )
            (entries["fresh"],) = ax.plot(
                *points(fresh), "D", ms=4, color=_CHOSEN, label="the same, on fresh seeds"
            )
            ax.locator_params("x", nbins=4, integer=other != "teacher.gap")
        for ax in row[1:]:
            ax.sharex(row[0])
        layout.label_panels(sheet, row, labels.label(other), labels.label(first))
        if other == "parameters":
            scales.count_scale(row)
    layout.title_panels(sheet, grid[0], map(search_title, search_summaries))
    _scale(list(grid.flat), first)
    layout.add_legend(sheet, list(entries.values()))
    caption = (
        "The front is taken over all objectives at once. The search picked its points for their "
        "low errors, so quote the medians on fresh seeds."
    )
    return Plate("pareto", "The Pareto front", caption + cut, sheet)


def _progress(search_summaries: list[SearchSummary], cut: str) -> Plate:
    objective, direction = next(iter(search_summaries[0].search.objectives.items()))
    sheet, axes = layout.wrapped_panels(len(search_summaries))
    looks = {"complete": ("o", _CHOSEN), "pruned": ("x", _OTHER), "diverged": ("^", "#D55E00")}
    entries = {}
    for summary, ax in zip(search_summaries, axes, strict=True):
        for state, (marker, colour) in looks.items():
            if found := [c for c in summary.candidates if c.state == state]:
                x = [c.origin.number + 1 for c in found]
                y = _drawn(objective, [c.value(objective, direction) for c in found])
                name = "pruned, at its last error" if state == "pruned" else state
                (entries[state],) = ax.plot(x, y, marker, ms=4, color=colour, label=name)
                if state == "complete":
                    best = (np.minimum if direction == "minimize" else np.maximum).accumulate(y)
                    steps = [*x, len(summary.candidates)], [*best, best[-1]]
                    (entries["best"],) = ax.step(
                        *steps, where="post", color="black", lw=0.9, label="best so far"
                    )
        ax.locator_params("x", nbins=5, integer=True)
    layout.title_panels(sheet, axes, map(search_title, search_summaries))
    layout.label_panels(sheet, axes, "Candidate", labels.label(objective))
    _scale(axes, objective)
    layout.add_legend(sheet, list(entries.values()))
    caption = "On the search's own seeds. Every candidate is in candidates.csv."
    return Plate("progress", "The search's progress", caption + cut, sheet)


def _importance(search_summaries: list[SearchSummary], cut: str) -> Plate | None:
    from study.results.search.optuna_study import importances

    search = search_summaries[0].search
    found = [(summary, importances(search, summary.candidates)) for summary in search_summaries]
    if not (found := [(summary, shares) for summary, shares in found if shares]):
        return None
    sheet, axes = layout.wrapped_panels(len(found))
    names = [layout.wrap(labels.label(key), 1.2) for key in search.space]
    sheet.panel_width -= 0.6 / sheet.across
    for (_, shares), ax in zip(found, axes, strict=True):
        ax.barh(names, [shares.get(key, 0) for key in search.space], 0.6, color=_CHOSEN)
        ax.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    layout.title_panels(sheet, axes, [search_title(summary) for summary, _ in found])
    layout.label_panels(sheet, axes, "Share of importance")
    objective = labels.short_label(next(iter(search.objectives)))
    caption = (
        f"How much each setting decides whether a candidate is in the best quarter by {objective} "
        "(PED-ANOVA). From a few dozen candidates, it is a rough guide."
    )
    return Plate("importance", "The importance of each setting", caption + cut, sheet)
