"""Examples in JSON, JSON Lines or Parquet, whose fields may be lists of tokens."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from study.settings.datasets.headers import is_header
from study.settings.datasets.layout import Layout, Rows, named_columns, numbered_columns

_SHAPES = (
    "write one object for each example, either one on each line or all in one array "
    "(pandas: orient='records')"
)


def json_rows(path: Path, lines: list[str], layout: Layout) -> Rows:
    """Yield the examples. Each is an object, or else each is an array of fields."""
    values = list(_json_values(path, lines))
    if ".json" in map(str.lower, path.suffixes) and _is_one_object(lines, values):
        raise ValueError(f"{path}: the whole file is one object; {_SHAPES}")
    if values and isinstance(values[0][1], list):
        return _array_rows(values, layout)
    return _object_rows(values, layout)


def _is_one_object(lines: list[str], values: list[tuple[str, Any]]) -> bool:
    """Return whether the file is one object, whose lists are more likely columns than tokens."""
    return len(values) == 1 and "".join(lines).lstrip().startswith("{")


def _object_rows(values: list[tuple[str, Any]], layout: Layout) -> Rows:
    for number, (place, row) in enumerate(values):
        if not isinstance(row, dict):
            raise ValueError(f"{place}: this is no object; {_SHAPES}")
        names, fields = list(row), list(row.values())
        given, wanted = named_columns(names, layout, place)
        if number == 0:  # Later objects may have their fields in another order.
            layout = replace(layout, columns=(names[given].strip(), names[wanted].strip()))
        if isinstance(fields[given], dict):
            raise ValueError(f"{place}: the input is an object; {_SHAPES}")
        yield place, fields[given], fields[wanted]


def _array_rows(values: list[tuple[str, Any]], layout: Layout) -> Rows:
    start, first = values[0]
    for place, row in values:
        if not isinstance(row, list) or len(row) != len(first):
            raise ValueError(f"{place}: this is no array of {len(first)} fields, as the first is")
    texts = [list(map(str, row)) for _, row in values]
    header = is_header(texts[0], texts[1:], layout, start)
    if header:
        given, wanted = named_columns(texts[0], layout, start)
    else:
        given, wanted = numbered_columns(len(first), layout, start)
    return ((place, row[given], row[wanted]) for place, row in values[header:])


def _json_values(path: Path, lines: list[str]) -> Iterator[tuple[str, Any]]:
    """Yield each item of the file's one array, or else the value of each line, with its place."""
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if filled and filled[0][1].lstrip().startswith("[") and not _starts_json_lines(filled):
        for number, item in enumerate(_parsed("".join(lines), path, 1), 1):
            yield f"{path}, item {number}", item
    else:
        for number, line in filled:
            yield f"{path}:{number}", _parsed(line.rstrip(), path, number)


def _starts_json_lines(filled: list[tuple[int, str]]) -> bool:
    """Return whether the first line is a whole value, and others follow."""
    try:
        return len(filled) > 1 and json.loads(filled[0][1]) is not None
    except (ValueError, RecursionError):
        return False


def _parsed(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str)  # Numbers stay as typed.
    except json.JSONDecodeError as error:
        line, cause = first_line + error.lineno - 1, error.msg
    except RecursionError:
        line, cause = first_line, "it is nested too deeply"
    raise ValueError(f"{path}:{line}: not valid JSON: {cause}; {_SHAPES}")


def parquet_rows(path: Path, content: bytes, layout: Layout) -> Rows:
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pyarrow.BufferReader(content))
        fields = file.schema_arrow.names
        names = [fields[i] for i in named_columns(fields, layout, str(path))]
        rows = (row for part in file.iter_batches(4096, columns=names) for row in part.to_pylist())
        for number, row in enumerate(rows, 1):
            if any(value is not None for value in row.values()):
                yield f"{path}, row {number}", row[names[0]], row[names[1]]
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path}: not valid Parquet: {error}") from None
