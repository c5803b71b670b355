"""What the report says of a search."""

from study.report import labels
from study.results.by_cell.frontiers import Course
from study.results.search.summary import SearchSummary, listed
from study.support import wording

MAX_SENTENCES = 16
_COURSES = {
    Course.FROM: "of the values tried, {generalize} from {at} on",
    Course.UP_TO: "of the values tried, {generalize} up to {at}",
    Course.ALWAYS: "{generalize} at every value tried ({passed})",
    Course.NEVER: "{fail} at every value tried ({failed})",
    Course.NOT_MONOTONIC: "it is not monotonic: {generalize} at {passed}, and not at {failed}",
    Course.INCONCLUSIVE: "labels are nearly constant in too many seeds to tell",
    Course.INCOMPLETE: "the search is incomplete",
}


def search_title(summary: SearchSummary) -> str:
    where = dict(summary.where)
    tied = where.pop("learner.capacity", None)
    if tied:  # It stands for both sizes.
        sizes = ("learner.state_dim", "learner.width")
        where = {k: x for k, x in where.items() if k not in sizes} | {"learner.capacity": tied}
    return ", ".join(labels.title(key, value) for key, value in where.items())


def search_findings(search_summaries: list[SearchSummary]) -> list[str]:
    mode = search_summaries[0].search.mode
    if mode == "tune":
        return _tuning(search_summaries)
    sentences = []
    for summary in search_summaries[:MAX_SENTENCES]:
        text = _flips(summary) if mode == "frontier" else _finalists(summary)
        text = f"{search_title(summary)}: {text}." if summary.where else f"{text}."
        sentences.append(text[0].upper() + text[1:])
    if len(search_summaries) > MAX_SENTENCES:
        sentences.append(
            f"These are the first {MAX_SENTENCES} of {len(search_summaries):,} searches."
        )
    if mode == "frontier":
        sentences.append("flips.csv lists the values that the bisection tried.")
    return sentences


def _tuning(search_summaries: list[SearchSummary]) -> list[str]:
    candidates = [candidate for summary in search_summaries for candidate in summary.candidates]
    rows = [row for candidate in candidates for row in candidate.rows]
    planned = sum(row.get("train.steps", 0) for row in rows)
    saved = sum(row["train.steps"] - row["pruned_at"] for row in rows if row.get("pruned_at"))
    sentences = [
        f"{wording.counted(len(candidates), 'candidate')} competed on validation error. "
        "ASHA stopped "
        f"{sum(c.state == 'pruned' for c in candidates):,} early, which saved "
        f"{saved / max(1, planned):.0%} of their steps."
    ]
    if untuned := sum(not summary.front for summary in search_summaries):
        sentences.append(
            f"In {wording.counted(untuned, 'cell')} nothing was tuned, as no candidate finished."
        )
    return sentences


def _flips(summary: SearchSummary) -> str:
    (key,), frontier = summary.search.space, summary.frontier
    generalize, fail = (labels.most_seeds(frontier.cells, verb) for verb in ("generalize", "fail"))
    if frontier.unsettled and frontier.course not in (Course.INCOMPLETE, Course.INCONCLUSIVE):
        parts = {
            generalize: frontier.where(generalizes=True),
            fail: frontier.failures,
            "it is unsettled": frontier.unsettled,
        }
        at = f"at {labels.short_label(key)} ="
        return "; ".join(f"{does} {at} {listed(x, ', ')}" for does, x in parts.items() if x)
    return _COURSES[frontier.course].format(
        generalize=generalize,
        fail=fail,
        at=labels.assignment(key, frontier.flip),
        passed=listed(frontier.where(generalizes=True), ", "),
        failed=listed(frontier.where(generalizes=False), ", "),
    )


def _finalists(summary: SearchSummary) -> str:
    """The figures are those of the fresh seeds."""
    cells = [(candidate, cell) for candidate, cell in summary.reported if cell.measured]
    if not cells:
        return "no finalist has a result on fresh seeds"
    passing = [pair for pair in cells if pair[1].generalizes]
    if passing:
        lead = "the smallest that does"
        candidate, cell = min(passing, key=lambda pair: pair[1].median("parameters").value)
    else:
        lead = "the closest"
        candidate, cell = min(cells, key=lambda pair: pair[1].median("extrapolation_nmse").value)
    unsettled = labels.unsettled(sum(cell.unsettled for _, cell in cells))
    seeds, median = (
        ("on the fresh seed", "an") if cell.planned == 1 else ("in most fresh seeds", "a median")
    )
    return (
        f"of {wording.counted(len(cells), 'finalist')}, {len(passing)} "
        f"{'generalizes' if len(passing) == 1 else 'generalize'} {seeds}{unsettled}; {lead} has "
        f"{labels.assignments(candidate.origin.params)}, and {median} extrapolation error of "
        f"{labels.error(cell.median('extrapolation_nmse').value)}"
    )
