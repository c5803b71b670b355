"""Telling whether the first row of a table is its header or an example."""

import re
from collections.abc import Sequence

from study.settings.datasets.layout import (
    FIELDS,
    INPUT_NAMES,
    TARGET_NAMES,
    Layout,
    has_usual_names,
    plain,
)
from study.settings.kinds import shown

Cells = Sequence[str]

_NAME = re.compile(r"#? ?[^\W\d][\w.:/()-]*( [\w.:/()-]+){0,3}")
SMALL_ALPHABET = 10  # letters, too few to spell the name of a field by chance


def is_header(first: Cells, rest: Sequence[Cells], layout: Layout, place: str) -> bool:
    """Return whether the first row is a header. Raise ValueError if it could be either."""
    seems = _seems_a_header(first, rest, layout)
    if layout.header is None:
        if seems is None:
            raise ValueError(f"{place}: {_doubt(first, layout)}")
        return seems
    if layout.several_files and seems not in (None, layout.header):
        raise ValueError(
            f"{place}: data.header holds for all files, but this one starts with "
            f"{'a header' if seems else 'an example'}, {shown(', '.join(first))}; give every file "
            "a header that names input and target, and leave data.header out"
        )
    return layout.header


def _seems_a_header(first: Cells, rest: Sequence[Cells], layout: Layout) -> bool | None:
    """Return what the rows themselves show, or None if they leave a doubt."""
    if set(layout.names or FIELDS) <= set(plain(first)):
        return True
    if layout.names:
        return False
    if has_usual_names(first):
        return None if is_like_examples(first, rest) else True
    return None if _may_be_names(first, rest) else False


def is_like_examples(row: Cells, rest: Sequence[Cells]) -> bool:
    """Return whether two or more of a row's fields have only words that their columns also have."""
    columns = _columns(row, rest)
    known = (
        set(cell.split()) <= _words(column)
        for cell, column in zip(row, columns, strict=True)
        if cell.strip()
    )
    return sum(known) >= len(FIELDS)


def _columns(row: Cells, rest: Sequence[Cells]) -> list[set[str]]:
    """Return the values of each column, in the rows that are not this one again."""
    others = [cells for cells in rest if cells != row]
    return [{x[i].strip() for x in others if i < len(x)} for i in range(len(row))]


def _words(column: set[str]) -> set[str]:
    return {word for value in column for word in value.split()}


def _may_be_names(first: Cells, rest: Sequence[Cells]) -> bool:
    """Return whether a row reads like names, or shares no word with the rest, and is no example."""
    cells = [cell.strip() for cell in first if cell.strip()]
    if len(cells) > 1 and (cells == [str(i) for i in range(len(cells))] or cells == ["x", "y"]):
        return True  # pandas numbers the columns that have no names.
    named = all(map(_NAME.fullmatch, cells))
    if named and (INPUT_NAMES | TARGET_NAMES).intersection(plain(cells)):
        return True
    if not named and not all(any(map(str.isalpha, cell)) for cell in cells):
        return False
    pairs = [(x.strip(), column) for x, column in zip(first, _columns(first, rest), strict=True)]
    if not named and any(_words(column).intersection(cell.split()) for cell, column in pairs):
        return False
    (given, inputs), *others = pairs
    repeats_a_label = any(cell in column for cell, column in others if cell)
    labelled = repeats_a_label and not set(given).isdisjoint("".join(inputs))
    spelt_alike = all(_is_spelt_like(cell, column) for cell, column in pairs)
    return not (labelled or spelt_alike or is_like_examples(first, rest))


def _is_spelt_like(cell: str, column: set[str]) -> bool:
    alphabet = set("".join(column))
    return len(alphabet) <= SMALL_ALPHABET and set(cell) <= alphabet


def _doubt(first: Cells, layout: Layout) -> str:
    cells = [cell.strip() for cell in first if cell.strip()]
    cause = f"the first row, {shown(', '.join(cells))}, may be a header or an example"
    if layout.columns or (len(cells) <= len(FIELDS) and not all(map(_NAME.fullmatch, cells))):
        return f"{cause}; set data.header to true or false"
    named = "name its input and its target, as data.columns: [INPUT, TARGET]"
    if len(cells) > len(FIELDS):
        return f"{cause}; {named}, or in a file without a header number them, as [1, 2]"
    return f"{cause}. If it is a header, {named}. If it is an example, set data.header: false"
