"""The findings of a search."""

from collections.abc import Iterator

from study.report import labels
from study.report.findings.outcomes import median_error, most_seeds
from study.results.by_cell.frontiers import Pattern
from study.results.search import SearchSummary, join_values
from study.support import wording

MAX_SENTENCES = 16
_FRONTIER_PHRASES = {
    Pattern.FROM: "of the values tried, {generalize} from {at} on",
    Pattern.UP_TO: "of the values tried, {generalize} up to {at}",
    Pattern.ALWAYS: "{generalize} at every value tried ({passed})",
    Pattern.NEVER: "{fail} at every value tried ({failed})",
    Pattern.NOT_MONOTONIC: "it is not monotonic: {generalize} at {passed}, and not at {failed}",
    Pattern.INCONCLUSIVE: "labels are nearly constant in too many seeds to tell",
    Pattern.INCOMPLETE: "the search is incomplete",
}


def search_title(summary: SearchSummary) -> str:
    where = dict(summary.where)
    if capacity := where.pop("learner.capacity", None):  # It stands for both sizes.
        sizes = ("learner.state_dim", "learner.width")
        where = {k: x for k, x in where.items() if k not in sizes} | {"learner.capacity": capacity}
    return ", ".join(labels.title(key, value) for key, value in where.items())


def search_findings(summaries: list[SearchSummary]) -> Iterator[str]:
    mode = summaries[0].search.mode
    if mode == "tune":
        yield from _tuning(summaries)
        return
    for summary in summaries[:MAX_SENTENCES]:
        text = _flips(summary) if mode == "frontier" else _finalists(summary)
        title = f"{search_title(summary)}: " if summary.where else ""
        yield labels.capitalize(f"{title}{text}.")
    if len(summaries) > MAX_SENTENCES:
        yield f"These are the first {MAX_SENTENCES} of {len(summaries):,} searches."
    if mode == "frontier":
        yield "flips.csv lists the values that the bisection tried."
    if summaries[0].search.follows_every_fit:
        yield "There, a value passes if no failing exact fit was found, which is no proof."


def _tuning(summaries: list[SearchSummary]) -> Iterator[str]:
    candidates = [candidate for summary in summaries for candidate in summary.candidates]
    rows = [row for candidate in candidates for row in candidate.rows]
    planned = sum(row.get("train.steps", 0) for row in rows)
    saved = sum(row["train.steps"] - row["pruned_at"] for row in rows if row.get("pruned_at"))
    pruned = sum(candidate.state == "pruned" for candidate in candidates)
    yield (
        f"{wording.counted(len(candidates), 'candidate')} competed on validation error. ASHA "
        f"stopped {pruned:,} early, which saved {saved / max(1, planned):.0%} of their steps."
    )
    if untuned := sum(not summary.front for summary in summaries):
        yield f"In {wording.counted(untuned, 'cell')} nothing was tuned, as no candidate finished."


def _flips(summary: SearchSummary) -> str:
    (key,), frontier = summary.search.space, summary.frontier
    generalize, fail = (most_seeds(frontier.cells, verb) for verb in ("generalize", "fail"))
    if summary.search.follows_every_fit:
        generalize, fail = "no failing exact fit is found", "training's fit or another fails"
    if frontier.unsettled and frontier.pattern not in (Pattern.INCOMPLETE, Pattern.INCONCLUSIVE):
        parts = {
            generalize: frontier.where(generalizes=True),
            fail: frontier.failures,
            "it is unsettled": frontier.unsettled,
        }
        at = f"at {labels.short_label(key)} ="
        return "; ".join(f"{does} {at} {join_values(x, ', ')}" for does, x in parts.items() if x)
    return _FRONTIER_PHRASES[frontier.pattern].format(
        generalize=generalize,
        fail=fail,
        at=labels.assignments({key: frontier.flip}),
        passed=join_values(frontier.where(generalizes=True), ", "),
        failed=join_values(frontier.where(generalizes=False), ", "),
    )


def _finalists(summary: SearchSummary) -> str:
    """Say how a capacity search's finalists do on fresh seeds."""
    finalists = [(candidate, cell) for candidate, cell in summary.reported if cell.measured]
    if not finalists:
        return "no finalist has a result on fresh seeds"
    passing = [(candidate, cell) for candidate, cell in finalists if cell.generalizes]
    best = "the smallest that does" if passing else "the closest"
    column = "parameters" if passing else "extrapolation_nmse"
    candidate, cell = min(passing or finalists, key=lambda pair: pair[1].median(column).value)
    seeds = "on the fresh seed" if cell.planned == 1 else "in most fresh seeds"
    unsettled = labels.with_unsettled(sum(cell.unsettled for _, cell in finalists))
    return (
        f"of {wording.counted(len(finalists), 'finalist')}, {len(passing)} "
        f"{labels.conjugate('generalize', len(passing))} {seeds}{unsettled}; {best} has "
        f"{labels.assignments(candidate.origin.params)}, and {median_error(cell)}"
    )
