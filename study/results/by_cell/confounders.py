"""What else differs between cells that are compared along one axis."""

from collections.abc import Iterable, Sequence

from study.results.by_cell.cells import WIDTH_KEYS, Cell
from study.settings.budget import BUDGET
from study.settings.datasets.splits import SPLIT_KEYS

TASK_SIDE = ("data.", "teacher.", "eval.")  # The other settings describe the learner.
_OF_THE_TEST = ("eval.length", "eval.left_out", "eval.overlap")


def differing(cells: Sequence[Cell]) -> list[str]:
    """Return the settings that have several values among the cells to which they apply."""
    seen, found = dict(cells[0].settings), set[str]()
    for cell in cells[1:]:
        unshared = cell.settings.items() ^ seen.items()  # Far quicker than a loop over all keys.
        found.update(key for key, x in unshared if seen.setdefault(key, x) != x)
    return sorted(found)


def names_task(key: str, cells: Iterable[Cell]) -> bool:
    """Return whether the setting chooses a task or a teacher. An amount or a flag varies one."""
    named = key == "teacher.seed" or any(isinstance(c.settings.get(key), str) for c in cells)
    return named and key.startswith(TASK_SIDE)


def same_test(cells: Sequence[Cell]) -> bool:
    """Return whether the cells have one task and one test, so that their scores can be ranked."""
    deciding = set(_OF_THE_TEST)
    if any(c.settings.get("data.train_size") and c.settings.get("eval.left_out") for c in cells):
        deciding.update(SPLIT_KEYS)  # Other samples of rows can leave out other examples, as many.
        deciding.remove("data.train_size")  # A larger sample holds a smaller one.
    return not any(key in deciding or names_task(key, cells) for key in differing(cells))


def other_differences(cells: Sequence[Cell], keys: Sequence[str]) -> list[str]:
    """Return the settings other than `keys` that differ, tuned and default ones included."""
    capacity, *sizes = WIDTH_KEYS
    implied = [capacity, *(sizes if capacity in keys or BUDGET in keys else ()), "eval.worst_fit"]
    return [key for key in differing(cells) if key not in keys and key not in implied]


def parameter_ratio(cells: Iterable[Cell]) -> float:
    """Return the largest learner's count of parameters over the smallest one's."""
    counts = [count for cell in cells for row in cell.rows if (count := row.get("parameters"))]
    return max(counts) / min(counts) if counts else 1.0
