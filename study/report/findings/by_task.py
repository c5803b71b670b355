"""Which cells generalize, task by task."""

from study.report import labels
from study.results.by_cell.cells import Cell, grouped
from study.results.by_trial.verdicts import FITTED, JUDGED
from study.support import wording

MAX_TASKS, MAX_CELLS = 16, 6  # that a sentence names


def task_findings(cells: list[Cell], task_keys: list[str], keys: list[str]) -> list[str]:
    """`task_keys` are those of the axes `keys` that choose a task or a teacher."""
    if len(cells) == 1:
        return [_only_cell(cells[0])]
    others = [key for key in keys if key not in task_keys]
    count = sum(cell.generalizes for cell in cells)
    passing, failing = dict[str, list[str]](), dict[str, list[str]]()
    for group in grouped(cells, task_keys).values():
        name = labels.name(group[0].settings, task_keys)
        if any(cell.generalizes for cell in group):
            named = len(others) == 1 or count <= MAX_CELLS
            passing.setdefault(_passing(group, others, named), []).append(name)
        elif task_keys:
            failing.setdefault(_failure(group), []).append(name)
    text = f"{count:,} of {len(cells):,} cells {'generalizes' if count == 1 else 'generalize'}"
    if not labels.one_seed(cells):
        text += " in most seeds"
    text += labels.unsettled(sum(cell.unsettled for cell in cells))
    if task_keys and 0 < count < len(cells):
        parts = [f"for {wording.some(x, MAX_TASKS)}, {which}" for which, x in passing.items()]
        text += f": {'; '.join(parts[:MAX_TASKS])}{'; and more' if parts[MAX_TASKS:] else ''}"
    elif 0 < count <= MAX_CELLS and count < len(cells):
        text += f": {next(iter(passing))}"
    rest = [
        f"For {wording.some(names, MAX_TASKS)}, {failure}." for failure, names in failing.items()
    ]
    return [f"{text}.", " ".join(rest)] if rest else [f"{text}."]


def _passing(cells: list[Cell], keys: list[str], named: bool) -> str:
    good = [cell for cell in cells if cell.generalizes]
    if len(good) == len(cells):
        return "every cell"
    if named and len(good) <= MAX_CELLS:
        return wording.listing(labels.name(cell.settings, keys) for cell in good)
    return f"{len(good):,} of {len(cells):,} cells"


def _failure(cells: list[Cell]) -> str:
    verdicts = {row["verdict"] for cell in cells for row in cell.rows}
    if verdicts & set(FITTED):
        return "some learners fit, but no cell generalizes"
    if verdicts & set(JUDGED):
        return "no learner fits, so nothing follows about extrapolation"
    return "no learner could be judged"


def _only_cell(cell: Cell) -> str:
    good, error = (
        cell.verdicts["generalizes"],
        labels.error(cell.median("extrapolation_nmse").value),
    )
    if cell.measured < cell.planned:
        error += f" (over {cell.measured} of {cell.planned} seeds)"
    text = (
        f"{good} of {wording.counted(len(cell.rows), 'seed')} "
        f"{'generalizes' if good == 1 else 'generalize'}, with "
        f"{'an' if cell.planned == 1 else 'a median'} extrapolation error of {error}."
    )
    return f"{text} The cell is unsettled." if cell.unsettled else text
