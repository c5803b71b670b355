"""How a study says that its files hold their examples, and which fields it takes from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from study.settings.kinds import shown

Rows = Iterator[tuple[str, Any, Any]]  # a place for messages, the input and the target

FIELDS = ("input", "target")
INPUT_NAMES = frozenset(
    {"input", "inputs", "source", "src", "question", "prompt", "instruction", "context", "text"}
    | {"sentence", "sequence", "string", "command", "commands"}
)
TARGET_NAMES = frozenset(
    {"target", "targets", "output", "outputs", "tgt", "trg", "answer", "completion", "response"}
    | {"label", "labels", "action", "actions"}
)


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
    def names(self) -> list[str]:
        """The columns that are given by name."""
        return plain([x for x in self.columns or () if isinstance(x, str)])


def plain(names: Sequence[str]) -> list[str]:
    return [name.strip().lower() for name in names]


def has_usual_names(names: Sequence[str]) -> bool:
    """Return whether some field is named like an input, and another like a target."""
    return bool(INPUT_NAMES.intersection(plain(names)) and TARGET_NAMES.intersection(plain(names)))


def is_input_then_target(names: Sequence[str]) -> bool:
    """Return whether there are two fields, whose names do not speak against that order."""
    known = plain(names)
    return len(known) == 2 and known[0] not in TARGET_NAMES and known[1] not in INPUT_NAMES


def named_columns(names: Sequence[str], layout: Layout, place: str) -> list[int]:
    """Return where the input and the target stand among named fields, counted from 0."""
    known = plain(names)
    listed = f"the fields are {shown(', '.join(name.strip() for name in names))}"

    def find(column: str | int) -> int:
        if isinstance(column, int):
            return _numbered(column, len(names), place)
        if (count := known.count(column.lower())) != 1:
            raise ValueError(f"{place}: {count or 'no'} fields are named {column}; {listed}")
        return known.index(column.lower())

    wanted = layout.columns or _usual_pair(known)
    if not wanted:
        raise ValueError(
            f"{place}: {listed}; say which two hold the input and the target, as "
            "data.columns: [INPUT, TARGET]"
        )
    given, target = map(find, wanted)
    if given == target:
        raise ValueError(f"{place}: data.columns names one field twice; {listed}")
    return [given, target]


def numbered_columns(width: int, layout: Layout, place: str) -> list[int]:
    """Return where the input and the target stand among fields without names, counted from 0."""
    if layout.names:
        raise ValueError(
            f"{place}: no header names the fields {' and '.join(layout.names)}; check their "
            "spelling or, in a file without a header, give data.columns by number, as [1, 2]"
        )
    if not layout.columns and width != len(FIELDS):
        raise ValueError(
            f"{place}: the rows have {width} fields, and no header with the usual names; say which "
            "two hold the input and the target, as data.columns: [1, 2]"
        )
    return [_numbered(int(column), width, place) for column in layout.columns or (1, 2)]


def _numbered(column: int, width: int, place: str) -> int:
    if column > width:
        raise ValueError(f"{place}: data.columns asks for field {column}, and there are {width}")
    return column - 1


def _usual_pair(known: list[str]) -> Sequence[str]:
    """Return the names of the input and the target, or nothing if there is a doubt."""
    if set(FIELDS) <= set(known):
        return FIELDS
    inputs, targets = (usual.intersection(known) for usual in (INPUT_NAMES, TARGET_NAMES))
    return (*inputs, *targets) if len(inputs) == len(targets) == 1 else ()
