"""What the report says and shows of a search."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from study.report import style, words
from study.report.style import Plate
from study.results.accounts import Account, listed
from study.results.candidates import Candidate
from study.results.frontiers import Course
from study.results.verdicts import VERDICTS

MAX_PANELS = 16
MAX_SENTENCES = 16
_CHOSEN, _OTHER = VERDICTS["generalizes"].colour, "#999999"
_COURSES = {
    Course.FROM: "most seeds generalize from {at} on",
    Course.UP_TO: "most seeds generalize up to {at}",
    Course.ALWAYS: "most seeds generalize at every value tried ({passed})",
    Course.NEVER: "most seeds fail at every value tried ({failed})",
    Course.NOT_MONOTONIC: "it is not monotonic: most seeds generalize at {passed}, and not at "
    "{failed}",
    Course.INCONCLUSIVE: "labels are nearly constant in too many seeds to tell",
    Course.INCOMPLETE: "the search is incomplete",
}


def _title(account: Account) -> str:
    where = dict(account.where)
    tied = where.pop("learner.capacity", None)
    if tied:  # It stands for both sizes.
        sizes = ("learner.state_dim", "learner.width")
        where = {k: x for k, x in where.items() if k not in sizes} | {"learner.capacity": tied}
    return ", ".join(words.title(key, value) for key, value in where.items())


def search_findings(accounts: list[Account]) -> list[str]:
    mode = accounts[0].search.mode
    if mode == "tune":
        return _tuning(accounts)
    sentences = []
    for account in accounts[:MAX_SENTENCES]:
        text = _flips(account) if mode == "frontier" else _finalists(account)
        text = f"{_title(account)}: {text}." if account.where else f"{text}."
        sentences.append(text[0].upper() + text[1:])
    if mode == "frontier":
        sentences.append("Bisection sees only the values that it tries; flips.csv lists them.")
    return sentences


def _tuning(accounts: list[Account]) -> list[str]:
    candidates = [candidate for account in accounts for candidate in account.candidates]
    rows = [row for candidate in candidates for row in candidate.rows]
    planned = sum(row.get("train.steps", 0) for row in rows)
    saved = sum(row["train.steps"] - row["pruned_at"] for row in rows if row.get("pruned_at"))
    sentences = [
        f"{words.counted(len(candidates), 'candidate')} competed on validation error. ASHA stopped "
        f"{sum(c.state == 'pruned' for c in candidates):,} early, which saved "
        f"{saved / max(1, planned):.0%} of their steps."
    ]
    if untuned := sum(not account.front for account in accounts):
        sentences.append(
            f"In {words.counted(untuned, 'cell')} nothing was tuned, as no candidate finished."
        )
    return sentences


def _flips(account: Account) -> str:
    (key,), frontier = account.search.space, account.frontier
    if frontier.unsettled and frontier.course not in (Course.INCOMPLETE, Course.INCONCLUSIVE):
        parts = {
            "most seeds generalize": frontier.where(generalizes=True),
            "most seeds fail": frontier.failures,
            "it is unsettled": frontier.unsettled,
        }
        at = f"at {words.short_label(key)} ="
        return "; ".join(f"{does} {at} {listed(x, ', ')}" for does, x in parts.items() if x)
    return _COURSES[frontier.course].format(
        at=words.assignment(key, frontier.flip),
        passed=listed(frontier.where(generalizes=True), ", "),
        failed=listed(frontier.where(generalizes=False), ", "),
    )


def _finalists(account: Account) -> str:
    """The figures are those of the fresh seeds."""
    cells = [(candidate, cell) for candidate, cell in account.reported if cell.rows]
    if not cells:
        return "no finalist has run on fresh seeds"
    passing = [pair for pair in cells if pair[1].generalizes]
    if passing:
        lead = "the smallest that does"
        candidate, cell = min(passing, key=lambda pair: pair[1].median("parameters").value)
    else:
        lead = "the closest"
        candidate, cell = min(cells, key=lambda pair: pair[1].median("extrapolation_nmse").value)
    unsettled = words.unsettled(sum(cell.unsettled for _, cell in cells))
    return (
        f"of {words.counted(len(cells), 'finalist')}, {len(passing)} generalize in most fresh "
        f"seeds{unsettled}; {lead} has {words.assignments(candidate.origin.params)}, and a "
        f"median extrapolation error of {words.error(cell.median('extrapolation_nmse').value)}"
    )


def search_plates(accounts: list[Account]) -> Iterator[Plate | None]:
    shown = [a for a in accounts if any(c.state == "complete" for c in a.candidates)][:MAX_PANELS]
    if shown and shown[0].search.mode != "frontier":
        cut = f" The first {MAX_PANELS} cells are shown." * (len(accounts) > MAX_PANELS)
        yield _pareto(shown, cut)
        yield _progress(shown, cut)
        yield _importance(shown, cut)


def _drawn(objective: str, values: list[float]) -> np.ndarray:
    return style.clipped(values) if objective.endswith("mse") else np.clip(values, -1, None)


def _scale(axes: list[Axes], objective: str) -> None:
    if objective.endswith("mse"):
        style.log_scale(axes, "y")


def _pareto(accounts: list[Account], cut: str) -> Plate | None:
    (first, direction), *others = accounts[0].search.objectives.items()
    if not others:
        return None
    figure, grid = style.panels(len(others), len(accounts), 2.8, 2.5, sharex="row", sharey=True)
    entries: dict[str, Line2D] = {}
    for (other, _), row in zip(others, grid, strict=True):
        for account, ax in zip(accounts, row, strict=True):

            def points(
                candidates: list[Candidate], other: str = other
            ) -> tuple[np.ndarray, np.ndarray]:
                done = [c for c in candidates if c.state == "complete"]
                x, y = ([c.value(name, direction) for c in done] for name in (other, first))
                return _drawn(other, x), _drawn(first, y)

            fresh = [candidate for candidate, _ in account.reported]
            (entries["all"],) = ax.plot(
                *points(account.candidates), ".", color=_OTHER, label="candidate"
            )
            (entries["front"],) = ax.plot(
                *points(account.front),
                "o",
                mfc="none",
                color="black",
                label="Pareto-optimal in the search",
            )
            (entries["fresh"],) = ax.plot(
                *points(fresh), "D", ms=4, color=_CHOSEN, label="the same, on fresh seeds"
            )
            ax.set(title=style.wrap(_title(account), 2.8), xlabel=words.label(other))
            ax.locator_params("x", nbins=5, integer=other != "teacher.gap")
        row[0].set_ylabel(style.wrap(words.label(first), 2.5))
        if other == "parameters":
            style.count_scale(row)
    _scale(list(grid.flat), first)
    style.add_legend(figure, list(entries.values()))
    caption = (
        "The front is taken over all objectives at once. The search picked its points for their "
        "low errors, so quote the medians on fresh seeds."
    )
    return Plate("pareto", "The Pareto front", caption + cut, figure)


def _progress(accounts: list[Account], cut: str) -> Plate:
    objective, direction = next(iter(accounts[0].search.objectives.items()))
    figure, axes = style.wrapped_panels(len(accounts))
    looks = {"complete": ("o", _CHOSEN), "pruned": ("x", _OTHER), "diverged": ("^", "#D55E00")}
    entries = {}
    for account, ax in zip(accounts, axes, strict=True):
        for state, (marker, colour) in looks.items():
            if found := [c for c in account.candidates if c.state == state]:
                x = [c.origin.number + 1 for c in found]
                y = _drawn(objective, [c.value(objective, direction) for c in found])
                name = "pruned, at its last error" if state == "pruned" else state
                (entries[state],) = ax.plot(x, y, marker, ms=4, color=colour, label=name)
                if state == "complete":
                    best = (np.minimum if direction == "minimize" else np.maximum).accumulate(y)
                    steps = [*x, len(account.candidates)], [*best, best[-1]]
                    (entries["best"],) = ax.step(
                        *steps, where="post", color="black", lw=0.9, label="best so far"
                    )
        ax.set_title(style.wrap(_title(account), 2.5))
        ax.locator_params("x", nbins=5, integer=True)
    style.label_panels(axes, "Candidate", style.wrap(words.label(objective), 2.5))
    _scale(axes, objective)
    style.add_legend(figure, list(entries.values()))
    caption = "On the search's own seeds. Every candidate is in candidates.csv."
    return Plate("progress", "The search's progress", caption + cut, figure)


def _importance(accounts: list[Account], cut: str) -> Plate | None:
    from study.results.optuna_study import importances

    search = accounts[0].search
    found = [(account, importances(search, account.candidates)) for account in accounts]
    if not (found := [(account, shares) for account, shares in found if shares]):
        return None
    figure, axes = style.wrapped_panels(len(found))
    for (account, shares), ax in zip(found, axes, strict=True):
        names = [style.wrap(words.label(key), 1.6) for key in search.space]
        ax.barh(names, [shares.get(key, 0) for key in search.space], 0.6, color=_CHOSEN)
        ax.set(title=style.wrap(_title(account), 2.5), xlim=(0, 1), xlabel="Share of importance")
    objective = words.short_label(next(iter(search.objectives)))
    caption = (
        f"How much each setting decides whether a candidate is in the best quarter by {objective} "
        "(PED-ANOVA). From a few dozen candidates, it is a rough guide."
    )
    return Plate("importance", "The importance of each setting", caption + cut, figure)
