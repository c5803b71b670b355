"""From which training length T the cells of a map generalize, in words."""

import itertools

from study.report import labels
from study.report.views import View
from study.results.by_cell.cells import T, levels
from study.results.by_cell.frontiers import Frontier, frontiers
from study.results.by_trial.verdicts import FITTED
from study.support import wording


def length_findings(view: View) -> list[str]:
    """A sentence for each panel of a view that has T along x. Panels that agree share one."""
    titles = dict[str, list[str]]()
    for title, cells in view.panels():
        if found := frontiers(cells, [T, view.y or ""]):
            titles.setdefault(_frontiers(found, view.y), []).append(title)
    sentences = [f"{wording.listing(x)}: {text}".removeprefix(": ") for text, x in titles.items()]
    return [text[0].upper() + text[1:] for text in sentences]


def _frontiers(found: list[Frontier], key: str | None) -> str:
    """The sentence for frontiers along T that differ in `key`."""
    if key is None:
        return f"{' '.join(_outcome(found[0]))}."
    order = levels([frontier.cells[0] for frontier in found], key)
    found = sorted(found, key=lambda frontier: order.index(frontier.cells[0].settings.get(key)))
    parts, last = list[str](), ""
    for (does, where), run in itertools.groupby(found, _outcome):
        values = wording.listing(labels.value(key, f.cells[0].settings.get(key)) for f in run)
        at = f"at {values}" if parts else f"at {labels.short_label(key)} {values}"
        parts.append(f"{at}, {where}" if does == last else f"{at}, {does} {where}")
        last = does
    return f"{'; '.join(parts)}."


def _outcome(frontier: Frontier) -> tuple[str, str]:
    """What the learner does, and where."""
    values, tried = frontier.values, f"T tried ({frontier.values[0]} to {frontier.values[-1]})"
    crashed, constant = frontier.unfinished, frontier.inconclusive
    unsettled = [x for x in frontier.unsettled if x not in crashed and x not in constant]
    doubts = [  # where, the words for every T, and those for some
        (crashed, "too many seeds crashed or have not run", "too few finished seeds at {}"),
        (constant, "the labels are nearly constant", "nearly constant labels at {}"),
        (unsettled, "it is unsettled", "{} unsettled"),
    ]
    if whole := next((everywhere for at, everywhere, _ in doubts if at == values), None):
        return whole, f"at every {tried}"
    parts = [somewhere.format(_lengths(at)) for at, _, somewhere in doubts if at]
    rest = f", with {', and with '.join(parts)}" if parts else ""
    if frontier.first is None and not frontier.failures:
        return "nothing is settled", f"at any {tried}{rest}"
    if frontier.first is None:
        fits = any(cell.verdicts[verdict] for cell in frontier.cells for verdict in FITTED)
        where = f"at {_lengths(frontier.failures)}{rest}" if rest else f"at any {tried}"
        return "it does not generalize" if fits else "it does not fit", where
    does = labels.most_seeds(frontier.cells, "generalize")
    if not frontier.where(generalizes=False):
        return does, f"at every {tried}"
    if frontier.relapses or values[-1] in frontier.unsettled:
        passed = _lengths(frontier.where(generalizes=True))
        failed = f" but not at {_lengths(frontier.failures)}" if frontier.failures else ""
        return does, f"at {passed}{failed}{rest}"
    latest = " at the latest" if any(x < frontier.onset for x in frontier.unsettled) else ""
    return does, f"from T = {frontier.onset}{latest}{rest}"


def _lengths(values: list[int]) -> str:
    return f"T = {wording.listing(map(str, values))}"
