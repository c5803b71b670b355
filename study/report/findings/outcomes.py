"""The findings on which cells generalize: by task, or from which training length T."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from study.report import labels
from study.report.views import View, one_seed, rows_of
from study.results.by_cell.cells import Cell, T, group_cells, levels
from study.results.by_cell.frontiers import Frontier, frontiers
from study.results.by_trial.verdicts import FITTED, JUDGED
from study.support import wording

MAX_TASKS, MAX_CELLS = 16, 6  # that a sentence names


def task_findings(cells: list[Cell], task_keys: list[str], keys: list[str]) -> list[str]:
    """Say which cells generalize, by the axes `task_keys` that choose a task or a teacher."""
    if len(cells) == 1:
        return [_only_cell(cells[0])]
    others = [key for key in keys if key not in task_keys]
    count = sum(cell.generalizes for cell in cells)
    passing, failing = defaultdict(list), defaultdict(list)  # the tasks, by what is said of them
    for group in group_cells(cells, task_keys).values():
        name = labels.name(group[0].settings, task_keys)
        if any(cell.generalizes for cell in group):
            by_name = len(others) == 1 or count <= MAX_CELLS
            passing[_passing_cells(group, others, by_name)].append(name)
        elif task_keys:
            failing[_failure(group)].append(name)
    text = f"{count:,} of {len(cells):,} cells {labels.conjugate('generalize', count)}"
    if not one_seed(cells):
        text += " in most seeds"
    text += labels.with_unsettled(sum(cell.unsettled for cell in cells))
    if task_keys and 0 < count < len(cells):
        parts = [f"for {wording.some(x, MAX_TASKS)}, {which}" for which, x in passing.items()]
        text += f": {'; '.join(parts[:MAX_TASKS])}{'; and more' if parts[MAX_TASKS:] else ''}"
    elif 0 < count <= MAX_CELLS and count < len(cells):
        text += f": {next(iter(passing))}"
    rest = [f"For {wording.some(x, MAX_TASKS)}, {failure}." for failure, x in failing.items()]
    return [f"{text}.", " ".join(rest)] if rest else [f"{text}."]


def _passing_cells(cells: list[Cell], keys: list[str], by_name: bool) -> str:
    good = [cell for cell in cells if cell.generalizes]
    if len(good) == len(cells):
        return "every cell"
    if by_name and len(good) <= MAX_CELLS:
        return wording.listing(labels.name(cell.settings, keys) for cell in good)
    return f"{len(good):,} of {len(cells):,} cells"


def _failure(cells: list[Cell]) -> str:
    verdicts = {row["verdict"] for row in rows_of(cells)}
    if verdicts & set(FITTED):
        return "some learners fit, but no cell generalizes"
    if verdicts & set(JUDGED):
        return "no learner fits, so nothing follows about extrapolation"
    return "no learner could be judged"


def most_seeds(cells: list[Cell], verb: str) -> str:
    return f"its one seed {verb}s" if one_seed(cells) else f"most seeds {verb}"


def median_error(cell: Cell) -> str:
    error = labels.error(cell.median("extrapolation_nmse").value)
    return f"{'an' if cell.planned == 1 else 'a median'} extrapolation error of {error}"


def _only_cell(cell: Cell) -> str:
    good, seeds = cell.verdicts["generalizes"], wording.counted(len(cell.rows), "seed")
    text = f"{good} of {seeds} {labels.conjugate('generalize', good)}, with {median_error(cell)}"
    if cell.measured < cell.planned:
        text += f" (over {cell.measured} of {cell.planned} seeds)"
    return f"{text}. The cell is unsettled." if cell.unsettled else f"{text}."


def length_findings(view: View, total_cells: int) -> Iterator[str]:
    """Say from which T each panel of a view generalizes. Panels that agree share a sentence."""
    if view.held:
        yield f"What follows holds {labels.assignments(view.held)}."
    elif len(view.cells) < total_cells:
        yield f"What follows is of the first map: {len(view.cells)} of {total_cells} cells."
    titles = defaultdict(list)
    for title, cells in zip(view.panel_titles, view.panels, strict=True):
        if found := frontiers(cells, [T, view.y or ""]):
            titles[_describe_frontiers(found, view.y)].append(title)
    for text, alike in titles.items():
        yield labels.capitalize(f"{wording.listing(alike)}: {text}".removeprefix(": "))


def _describe_frontiers(found: list[Frontier], key: str | None) -> str:
    """Return the sentence for frontiers along T that differ in `key`."""
    if key is None:
        return f"{' '.join(_outcome(found[0]))}."
    outcomes = {frontier.cells[0].settings.get(key): _outcome(frontier) for frontier in found}
    order = levels([frontier.cells[0] for frontier in found], key)
    parts, last = list[str](), ""
    for (does, where), run in itertools.groupby(order, outcomes.__getitem__):
        values = wording.listing(labels.value(key, x) for x in run)
        at = f"at {values}" if parts else f"at {labels.short_label(key)} {values}"
        parts.append(f"{at}, {where}" if does == last else f"{at}, {does} {where}")
        last = does
    return f"{'; '.join(parts)}."


def _outcome(frontier: Frontier) -> tuple[str, str]:
    """Return what the learner does, and at which T."""
    values, tried = frontier.values, f"T tried ({frontier.values[0]} to {frontier.values[-1]})"
    unfinished, constant = frontier.unfinished, frontier.inconclusive
    unsettled = [x for x in frontier.unsettled if x not in unfinished and x not in constant]
    doubts = [  # where, the words for every T, and those for some
        (unfinished, "too many trials failed or have not run", "too few finished seeds at {}"),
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
    does = most_seeds(frontier.cells, "generalize")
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
