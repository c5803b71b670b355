"""Figures of a search: its Pareto front, its progress, and the importance of each setting."""

import numpy as np

from study.report import labels
from study.report.figures.common import scales
from study.report.figures.common.layout import PanelFigure, titled_panels, wrap
from study.report.figures.common.lines import Style
from study.report.findings.searches import search_title
from study.results.by_trial.verdicts import VERDICTS
from study.results.search import Candidate, SearchSummary

MAX_SEARCHES = 16  # in one figure
_CHOSEN, _OTHER = VERDICTS["generalizes"].colour, "#999999"
_STATES: dict[str, Style] = {
    "complete": {"marker": "o", "color": _CHOSEN, "label": "complete"},
    "pruned": {"marker": "x", "color": _OTHER, "label": "pruned, at its last error"},
    "diverged": {"marker": "^", "color": "#D55E00", "label": "diverged"},
}
_PARETO_STYLES: list[Style] = [
    {"marker": ".", "color": _OTHER, "label": "candidate"},
    {"marker": "o", "mfc": "none", "color": "black", "label": "Pareto-optimal in the search"},
    {"marker": "D", "ms": 4, "color": _CHOSEN, "label": "the same, on fresh seeds"},
]


def _values(candidates: list[Candidate], objective: str, direction: str) -> np.ndarray:
    """Return the candidates' values of an objective, clipped to what its scale shows."""
    values = [candidate.value(objective, direction) for candidate in candidates]
    return scales.clipped(values) if objective.endswith("mse") else np.clip(values, -1, None)


def pareto_figure(summaries: list[SearchSummary], note: str) -> PanelFigure | None:
    (first, direction), *others = summaries[0].search.objectives.items()
    if not others:
        return None
    figure = PanelFigure((len(others), len(summaries)), (2.8, 2.5), most_across=4, sharey=True)
    for (other, _), axes in zip(others, figure.grid, strict=True):
        for summary, ax in zip(summaries, axes, strict=True):
            groups = summary.candidates, summary.front, [fresh for fresh, _ in summary.reported]
            for candidates, style in zip(groups, _PARETO_STYLES, strict=True):
                complete = [c for c in candidates if c.state == "complete"]
                x, y = (_values(complete, name, direction) for name in (other, first))
                ax.plot(x, y, ls="", **style)
            ax.locator_params("x", nbins=4, integer=other != "teacher.gap")
        for ax in axes[1:]:
            ax.sharex(axes[0])
        figure.label_panels(axes, labels.label(other), labels.label(first))
        if other == "parameters":
            scales.count_scale(axes)
    figure.title_panels(figure.grid[0], map(search_title, summaries))
    if first.endswith("mse"):
        scales.log_scale(figure)
    figure.add_legend(figure.labelled_lines())
    caption = (
        "The front is taken over all objectives at once. The search picked its points for their "
        "low errors, so quote the medians on fresh seeds."
    )
    return figure.with_caption("The Pareto front", caption + note)


def progress_figure(summaries: list[SearchSummary], note: str) -> PanelFigure:
    objective, direction = next(iter(summaries[0].search.objectives.items()))
    figure = titled_panels(list(map(search_title, summaries)), "Candidate", labels.label(objective))
    for summary, ax in zip(summaries, figure.panels, strict=True):
        for state, style in _STATES.items():
            if found := [c for c in summary.candidates if c.state == state]:
                x, y = [c.origin.number + 1 for c in found], _values(found, objective, direction)
                ax.plot(x, y, ls="", ms=4, **style)
                if state == "complete":
                    best = (np.minimum if direction == "minimize" else np.maximum).accumulate(y)
                    steps = [*x, len(summary.candidates)], [*best, best[-1]]
                    ax.step(*steps, where="post", color="black", lw=0.9, label="best so far")
        ax.locator_params("x", nbins=5, integer=True)
    if objective.endswith("mse"):
        scales.log_scale(figure)
    figure.add_legend(figure.labelled_lines())
    caption = "On the search's own seeds. Every candidate is in candidates.csv."
    return figure.with_caption("The search's progress", caption + note)


def importance_figure(summaries: list[SearchSummary], note: str) -> PanelFigure | None:
    from study.results.optuna_study import importances

    search = summaries[0].search
    found = [(s, shares) for s in summaries if (shares := importances(search, s.candidates))]
    if not found:
        return None
    titles = [search_title(summary) for summary, _ in found]
    figure = titled_panels(titles, "Share of importance", extra_margin=0.6)
    names = [wrap(labels.label(key), 1.2) for key in search.space]
    for (_, shares), ax in zip(found, figure.panels, strict=True):
        ax.barh(names, [shares.get(key, 0) for key in search.space], 0.6, color=_CHOSEN)
        ax.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    objective = labels.short_label(next(iter(search.objectives)))
    caption = (
        f"How much each setting decides whether a candidate is in the best quarter by {objective} "
        "(PED-ANOVA). From a few dozen candidates, it is a rough guide."
    )
    return figure.with_caption("The importance of each setting", caption + note)
