"""The choice of cells by the settings that a user names."""

from collections.abc import Mapping
from typing import Any

from study.results.by_cell.cells import Axes, Cell, levels
from study.results.by_trial.columns import COLUMNS
from study.results.by_trial.tables import JUDGEMENTS, as_text
from study.settings.document import Node, flatten, from_python
from study.settings.dotted import STUDY
from study.settings.study_file.grid import setting_named
from study.support.errors import StudyError


def select_cells(
    cells: list[Cell], wanted: Mapping[str, Node]
) -> tuple[list[Cell], dict[str, Any]]:
    """Return the cells with these values, and the values as they were understood.

    A list stands for any of its values, and is given back as a tuple.
    """
    held = {}
    for key, node in wanted.items():
        if key in COLUMNS or key in JUDGEMENTS:
            raise node.error(key, "is a measurement, and cells are chosen by their settings")
        if key in ("seed", "seeds"):
            raise node.error(key, "does not choose cells, as each cell holds all its seeds")
        there = levels(cells, key)
        # An argument of the user's code may itself be a list.
        whole = ".args." in key and repr(setting_named(key, node).read(node)) in there
        values = [_one_of(there, key, item) for item in ([node] if whole else node.items())]
        if not (values := list(dict.fromkeys(values))):
            raise node.error(key, "needs at least one value")
        cells = [cell for cell in cells if cell.settings.get(key) in values]
        held[key] = values[0] if len(values) == 1 else tuple(values)
    return cells, held


def _one_of(there: list[Any], key: str, node: Node) -> Any:
    value = node.value if key == STUDY and any(there) else None
    if value is None:
        setting = setting_named(key, node)
        value = None if node.is_null and None in there else setting.read(node)
    if value not in there and repr(value) in there:
        return repr(value)  # as `with_distinct_values` spells the values of an argument
    if value not in there:
        raise node.error(key, f"no cell has {value}; there is {', '.join(map(as_text, there))}")
    return value


def one_cell(cells: list[Cell], axes: list[str], settings: Mapping[str, Any], place: str) -> Cell:
    found, _ = select_cells(cells, flatten(from_python(settings, place)))
    if len(found) == 1:
        return found[0]
    if not found:
        raise StudyError(f"{place}: the study has no cell yet")
    keys = Axes.of(found, axes).keys
    choices = (f"{key} ({', '.join(map(str, levels(found, key)))})" for key in keys)
    raise StudyError(f"{place}: {len(found)} cells match; also give {' and '.join(choices)}")
