"""The settings by which a data file is read, and the choice of its input and target columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from study.settings.kinds import quote

Row = tuple[str, Sequence[Any]]  # a place in a file, for messages, and the fields that stand there

FIELDS = ("input", "target")
INPUT_NAMES = frozenset(
    {"input", "inputs", "source", "src", "question", "prompt", "instruction", "context", "text"}
    | {"sentence", "sequence", "string", "command", "commands"}
)
TARGET_NAMES = frozenset(
    {"target", "targets", "output", "outputs", "tgt", "trg", "answer", "completion", "response"}
    | {"label", "labels", "action", "actions"}
)
_CHOOSE = "say which two hold the input and the target, as data.columns:"


@dataclass(frozen=True)
class Layout:
    """The settings by which a file is read. None leaves the choice to the file."""

    columns: tuple[str | int, ...] | None = None
    header: bool | None = None
    csv_quoting: bool | None = None
    tokens: str = "words"
    target_tokens: str = "words"
    several_files: bool = False  # whether other files are read by the same settings
    targets_key: str = "data.target_file"  # that would name this file's targets, for messages

    @property
    def column_names(self) -> list[str]:
        return normalized([x for x in self.columns or () if isinstance(x, str)])


def normalized(names: Sequence[str]) -> list[str]:
    return [name.strip().lower() for name in names]


def has_usual_names(names: Sequence[str]) -> bool:
    """Return whether some field is named like an input, and another like a target."""
    return all(usual.intersection(normalized(names)) for usual in (INPUT_NAMES, TARGET_NAMES))


def is_input_then_target(names: Sequence[str]) -> bool:
    """Return whether there are two fields, whose names do not speak against that order."""
    known = normalized(names)
    return len(known) == 2 and known[0] not in TARGET_NAMES and known[1] not in INPUT_NAMES


def named_columns(names: Sequence[str], layout: Layout, place: str) -> list[int]:
    """Return where the input and the target stand among named fields, counted from 0."""
    known = normalized(names)
    fields = f"the fields are {quote(', '.join(name.strip() for name in names))}"

    def index(column: str | int) -> int:
        if isinstance(column, int):
            return _index(column, len(names), place)
        if (count := known.count(column.lower())) != 1:
            raise ValueError(f"{place}: {count or 'no'} fields are named {column}; {fields}")
        return known.index(column.lower())

    columns = [index(column) for column in layout.columns or _usual_pair(known)]
    if not columns:
        raise ValueError(f"{place}: {fields}; {_CHOOSE} [INPUT, TARGET]")
    if columns[0] == columns[1]:
        raise ValueError(f"{place}: data.columns names one field twice; {fields}")
    return columns


def numbered_columns(width: int, layout: Layout, place: str) -> list[int]:
    """Return where the input and the target stand among fields without names, counted from 0."""
    if layout.column_names:
        raise ValueError(
            f"{place}: no header names the fields {' and '.join(layout.column_names)}; check their "
            "spelling or, in a file without a header, give data.columns by number, as [1, 2]"
        )
    if not layout.columns and width != len(FIELDS):
        cause = f"the rows have {width} fields, and no header with the usual names"
        raise ValueError(f"{place}: {cause}; {_CHOOSE} [1, 2]")
    return [_index(int(column), width, place) for column in layout.columns or (1, 2)]


def _index(column: int, width: int, place: str) -> int:
    if column > width:
        raise ValueError(f"{place}: data.columns asks for field {column}, and there are {width}")
    return column - 1


def _usual_pair(known: list[str]) -> Sequence[str]:
    """Return the names of the input and the target, or nothing if there is a doubt."""
    if set(FIELDS) <= set(known):
        return FIELDS
    inputs, targets = (usual.intersection(known) for usual in (INPUT_NAMES, TARGET_NAMES))
    return (*inputs, *targets) if len(inputs) == len(targets) == 1 else ()
