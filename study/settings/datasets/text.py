"""Examples in plain text: a table, SCAN's lines, or inputs and targets in two files."""

import csv
import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from study.settings.datasets.headers import is_header, is_like_examples
from study.settings.datasets.layout import (
    FIELDS,
    Layout,
    Rows,
    has_usual_names,
    is_input_then_target,
    named_columns,
    numbered_columns,
    plain,
)
from study.settings.kinds import shown
from study.settings.user_files.packing import MAX_BYTES

Record = tuple[str, list[str]]  # a place for messages, and the fields of a row

TAB, SEPARATORS = "\t", "\t,;|"
TITLE_LINES = 20  # that may stand above the header
_SCAN = re.compile(r"\s*IN:(.*?)\sOUT:(.*)", re.DOTALL)
# How Python and NumPy print a list, which is what pandas writes to a CSV for a column of lists.
_ITEM = r"""(?:-?\d[\d.]*|'[^']*'|"[^"]*")"""
_PRINTED_LIST = re.compile(rf"\[ *{_ITEM}(?:[, ]+{_ITEM})*\]")
_QUOTED, _NUMBER = re.compile(r'"(?:[^"]|"")*+"'), re.compile(r"[-+.\deE]*")
_QUOTES = (
    "a field that starts with a quote must end with one, and double any inside it. If quotes are "
    "tokens here, set data.csv_quoting: false"
)


def text_rows(path: Path, lines: list[str], layout: Layout) -> Rows:
    """Return the examples of a file that holds both inputs and targets."""
    first = next((line for line in lines if line.strip()), None)
    if first is None:
        return iter(())
    if (match := _SCAN.fullmatch(first)) and TAB not in match[2].strip():
        return _scan_rows(path, lines, layout)
    return _table_rows(path, lines, layout)


def paired_rows(
    path: Path, inputs: list[str], targets_path: Path, targets: list[str], layout: Layout
) -> Rows:
    """Yield the examples of two files, line by line. An empty line is the empty input."""
    pairs = list(zip_longest(inputs, targets, fillvalue=""))
    while pairs and not "".join(pairs[-1]).strip():
        pairs.pop()
    if len(pairs) > min(len(inputs), len(targets)):
        raise ValueError(
            f"{path} has {len(inputs):,} lines, and {targets_path} has {len(targets):,}; each "
            "input needs its target on the line of the same number"
        )
    given, wanted = numbered_columns(len(FIELDS), layout, str(path))
    place = f"{path} and {targets_path}, line"
    named = bool(pairs) and (layout.header is not None or has_usual_names(pairs[0]))
    skipped = int(named and is_header(pairs[0], pairs[1:], layout, f"{place} 1"))
    for number, pair in enumerate(pairs[skipped:], 1 + skipped):
        yield f"{place} {number}", pair[given], pair[wanted]


def _scan_rows(path: Path, lines: list[str], layout: Layout) -> Rows:
    given, wanted = numbered_columns(len(FIELDS), layout, str(path))
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if not (match := _SCAN.fullmatch(line)) or " OUT:" in match[2]:
            cause = "this line is not one example of the form IN: ... OUT: ..., as the first is"
            raise ValueError(f"{path}:{number}: {cause}")
        yield f"{path}:{number}", match[1 + given], match[1 + wanted]


def _table_rows(path: Path, lines: list[str], layout: Layout) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    start, separator = _named_line(lines, layout) or (0, _separator(path, lines, layout))
    quoting = _has_csv_quoting(path, lines, start, separator, layout)
    records = list(_records(path, lines, start, separator, quoting))
    if not records:
        return iter(())
    (place, first), rest = records[0], [cells for _, cells in records[1:]]
    _check_title(path, lines[: start + 1], separator, len(first))
    if _width(first) < len(FIELDS):
        raise ValueError(
            f"{place}: the first row has only one field, {shown(first[0])}; delete it if it is a "
            "title, or name the fields of a header below it with data.columns"
        )
    header = is_header(first, rest, layout, place)
    _check_widths(records, "the header" if header else "the first row", separator, quoting)
    width = max(_width(cells) for _, cells in records)
    if header and (layout.columns or not is_input_then_target(first[:width])):
        columns = named_columns(first, layout, place)
    else:
        columns = numbered_columns(width, layout, place)
    found = [_picked(record, columns) for record in records[header:]]
    if header:
        found = _without_repeated_header(found, [first[i].strip() for i in columns])
    _check_for_printed_lists(found)
    return iter(found)


def _named_line(lines: list[str], layout: Layout) -> tuple[int, str] | None:
    """Return the line, from 0, that has the names of an input and a target, and its separator."""
    for number, line in enumerate(lines[:TITLE_LINES] if layout.header is not False else ()):
        for separator in TAB if TAB in line.strip() else SEPARATORS:
            names = plain([name.strip().strip('"') for name in line.split(separator)])
            if set(layout.names) <= set(names) if layout.names else has_usual_names(names):
                return number, separator
    return None


def _separator(path: Path, lines: list[str], layout: Layout) -> str:
    """Return the separator of a table whose header, if it has one, is not known by its names."""
    top = [line for line in lines if line.strip()][:TITLE_LINES]
    if any(TAB in line for line in top):
        return TAB
    if ".csv" in (suffix.lower() for suffix in path.suffixes):
        widths = {x: {len(row) for row in csv.reader(top, delimiter=x)} for x in SEPARATORS}
        present = [x for x in SEPARATORS if max(widths[x]) > 1]
        regular = [x for x in present if len(widths[x]) == 1] or present[:1]
        if len(regular) == 1:
            return regular[0]
        if regular:
            raise ValueError(
                f"{path}: either {regular[0]!r} or {regular[1]!r} may separate its fields; add a "
                "header that names them input and target"
            )
    raise ValueError(
        f"{path}: no header names its fields, and no tab separates them; it starts with "
        f"{shown(top[0].strip())}. Put a tab before each target or, if it holds only inputs, name "
        f"the file of their targets with {layout.targets_key}"
    )


def _has_csv_quoting(
    path: Path, lines: list[str], start: int, separator: str, layout: Layout
) -> bool:
    """Return whether quotes enclose fields. Between tabs they are tokens, unless there is a doubt.

    There is one where a program that writes CSV would have put every quote just where it is.
    """
    if layout.csv_quoting is not None:
        return layout.csv_quoting
    if separator != TAB:
        return True
    fields = [
        (number, field.strip())
        for number, line in enumerate(lines[start:], start + 1)
        for field in line.split(TAB)
    ]
    quoted = [(number, field) for number, field in fields if '"' in field]
    if not quoted or not all(_QUOTED.fullmatch(field) for _, field in quoted):
        return False
    if quoted[0][0] == start + 1 and '"' in lines[start] and _named_line([lines[start]], layout):
        return True
    # pandas quotes a field that holds a quote, and Excel also one that holds a comma.
    only_where_needed = all(re.search('[",;]', field[1:-1]) for _, field in quoted)
    everywhere = all('"' in field or _NUMBER.fullmatch(field) for _, field in fields)
    if only_where_needed or everywhere:
        number, field = quoted[0]
        raise ValueError(
            f"{path}:{number}: the quotes of {shown(field)} may be tokens, or CSV's quoting as "
            "pandas and Excel write it; set data.csv_quoting to false or true"
        )
    return False


def _records(
    path: Path, lines: list[str], start: int, separator: str, quoting: bool
) -> Iterator[Record]:
    """Yield each row that is not empty, from the line `start` on."""
    reader = csv.reader(
        lines[start:],
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    line = start + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield f"{path}:{line}", cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}:{line}: {error}; {_QUOTES}") from None


def _width(cells: list[str]) -> int:
    """Return the number of fields up to the last that is not empty."""
    return max((i for i, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _check_title(path: Path, top: list[str], separator: str, width: int) -> None:
    """Refuse a line above the header that could be an example, as it would be lost."""
    for number, line in enumerate(top[:-1], 1):
        if len(FIELDS) <= _width(next(csv.reader([line], delimiter=separator), [])) <= width:
            raise ValueError(
                f"{path}:{number}: this row stands above the header in line {len(top)}; "
                "delete it if it is a title, or set data.header: false if both are examples"
            )


def _check_widths(records: list[Record], model: str, separator: str, quoting: bool) -> None:
    (_, first), *rest = records
    least = _width(first)
    for before, (place, cells) in zip(records, rest, strict=False):
        if least <= len(cells) and _width(cells) <= len(first):
            continue
        cause = f"{model} has {len(first)} fields, and this row has {len(cells)}"
        if quoting and len(cells) > len(first):
            cause += f"; put quotes around a field that holds {separator!r}"
        elif not quoting and '"' in "".join(before[1] + cells):
            cause += "; if quotes enclose fields here, set data.csv_quoting: true"
        raise ValueError(f"{place}: {cause}")


def _picked(record: Record, columns: list[int]) -> tuple[str, str, str]:
    place, cells = record
    given, wanted = (cells[column] if column < len(cells) else "" for column in columns)
    if "\n" in given + wanted:
        cause = "a field runs over several lines; close its quote, or take out the line break"
        raise ValueError(f"{place}: {cause}")
    return place, given.strip(), wanted.strip()


def _without_repeated_header(
    rows: list[tuple[str, str, str]], names: list[str]
) -> list[tuple[str, str, str]]:
    """Leave out the header where it stands again, as in files that were joined."""
    kept = [row for row in rows if plain(row[1:]) != plain(names)]
    if len(kept) == len(rows) or tuple(plain(names)) == FIELDS:
        return kept
    return rows if is_like_examples(names, [row[1:] for row in kept]) else kept


def _check_for_printed_lists(rows: list[tuple[str, str, str]]) -> None:
    for column, name in enumerate(FIELDS, 1):
        texts = {row[column] for row in rows} - {"[]"}
        if texts and all(map(_PRINTED_LIST.fullmatch, texts)):
            raise ValueError(
                f"{rows[0][0]}: the {name} looks like a list that was printed as text; join its "
                "tokens with spaces, or save the lists as JSON Lines or Parquet"
            )
