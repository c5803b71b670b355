"""The input and the target of each example in a file, for each format that a file can have."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from study.settings.datasets.delimited import TAB, table_rows
from study.settings.datasets.headers import has_header
from study.settings.datasets.layout import (
    Layout,
    Row,
    has_usual_names,
    named_columns,
    numbered_columns,
)
from study.settings.user_files.packing import MAX_BYTES, read_limited

_JSON, _PARQUET = (".jsonl", ".ndjson", ".json"), ".parquet"
_REFUSED = (".xlsx", ".xls", ".ods", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".arrow")
_SCAN = re.compile(r"\s*IN:(.*?)\sOUT:(.*)", re.DOTALL)
# A JSON file is one array if it starts with one, unless that ends in its line and a value follows.
_ONE_ARRAY = re.compile(r"\s*\[(?!.*\][ \t]*\n\s*[^\s,\]])")
_JSON_ADVICE = (
    "write one object for each example, either one on each line or all in one array "
    "(pandas: orient='records')"
)


def read_rows(path: Path, layout: Layout, targets: Path | None) -> Iterable[Row]:
    """Return each example's place, input and target. With `targets`, `path` holds only inputs."""
    if targets:
        return _paired_rows(path, targets, layout)
    if _ending(path) == _PARQUET:
        return _parquet_rows(path, layout)
    lines = _read_lines(path)
    if not (filled := [(number, line) for number, line in enumerate(lines, 1) if line.strip()]):
        return []
    if _ending(path) in _JSON:
        return _json_rows(path, "".join(lines), filled, layout)
    if (match := _SCAN.fullmatch(filled[0][1])) and TAB not in match[2].strip():
        return _scan_rows(path, filled, layout)
    return table_rows(path, lines, layout)


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_bytes(path: Path) -> bytes:
    if _ending(path) in _REFUSED:
        raise ValueError(
            f"{path}: a file that ends in {_ending(path)} cannot be read; save its examples as "
            "text, JSON or Parquet, which may be compressed by gzip"
        )
    content = read_limited(path)
    if path.suffix.lower() != ".gz":
        return content
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: not valid gzip: {error}") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES / 1e6:g} MB once it is unpacked")
    return content


def _read_lines(path: Path) -> list[str]:
    try:
        text = _read_bytes(path).decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}:{line}: this is not UTF-8; save the file as UTF-8") from None
    # Files that were joined have a byte-order mark where each began.
    return [line.lstrip("\ufeff") for line in io.StringIO(text, newline=None)]


def _paired_rows(path: Path, targets_path: Path, layout: Layout) -> Iterator[Row]:
    """Return the examples of two files, line by line. An empty line is the empty input."""
    for file in (path, targets_path):
        if _ending(file) in (*_JSON, _PARQUET):
            raise ValueError(f"{file}: with {layout.targets_key}, both files are plain text")
    inputs, targets = _read_lines(path), _read_lines(targets_path)
    pairs = enumerate(zip_longest(inputs, targets, fillvalue=""), 1)
    rows = [(f"{path} and {targets_path}, line {number}", pair) for number, pair in pairs]
    while rows and not "".join(rows[-1][1]).strip():
        rows.pop()
    if len(rows) > min(len(inputs), len(targets)):
        raise ValueError(
            f"{path} has {len(inputs):,} lines, and {targets_path} has {len(targets):,}; each "
            "input needs its target on the line of the same number"
        )
    given, wanted = numbered_columns(2, layout, str(path))
    if rows and (layout.header is not None or has_usual_names(rows[0][1])):
        rows = rows[has_header(rows, layout) :]
    return ((place, (pair[given], pair[wanted])) for place, pair in rows)


def _scan_rows(path: Path, lines: list[tuple[int, str]], layout: Layout) -> Iterator[Row]:
    given, wanted = numbered_columns(2, layout, str(path))
    for number, line in lines:
        if not (match := _SCAN.fullmatch(line)) or " OUT:" in match[2]:
            cause = "this line is not one example of the form IN: ... OUT: ..., as the first is"
            raise ValueError(f"{path}:{number}: {cause}")
        yield f"{path}:{number}", (match[given + 1], match[wanted + 1])


def _json_rows(
    path: Path, text: str, lines: list[tuple[int, str]], layout: Layout
) -> Iterable[Row]:
    """Return the examples of JSON or JSON Lines. Each is an object, or else each is an array."""
    if _ONE_ARRAY.match(text):
        rows = [(f"{path}, item {n}", x) for n, x in enumerate(_parse_json(text, path, 1), 1)]
    else:
        rows = [(f"{path}:{n}", _parse_json(line.rstrip(), path, n)) for n, line in lines]
        # The lists in a lone object are more likely columns than tokens.
        if len(rows) == 1 and isinstance(rows[0][1], dict) and _ending(path) == ".json":
            raise ValueError(f"{path}: the whole file is one object; {_JSON_ADVICE}")
    of_arrays = rows and isinstance(rows[0][1], list)
    return _array_rows(rows, layout) if of_arrays else _object_rows(rows, layout)


def _parse_json(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str)  # Numbers stay as typed.
    except json.JSONDecodeError as error:
        line, cause = first_line + error.lineno - 1, error.msg
    except RecursionError:
        line, cause = first_line, "it is nested too deeply"
    raise ValueError(f"{path}:{line}: not valid JSON: {cause}; {_JSON_ADVICE}")


def _object_rows(rows: list[tuple[str, Any]], layout: Layout) -> Iterator[Row]:
    for number, (place, row) in enumerate(rows):
        if not isinstance(row, dict):
            raise ValueError(f"{place}: this is no object; {_JSON_ADVICE}")
        names, fields = list(row), list(row.values())
        given, wanted = named_columns(names, layout, place)
        if number == 0:  # Later objects may have their fields in another order.
            layout = replace(layout, columns=(names[given].strip(), names[wanted].strip()))
        if isinstance(fields[given], dict):
            raise ValueError(f"{place}: the input is an object; {_JSON_ADVICE}")
        yield place, (fields[given], fields[wanted])


def _array_rows(rows: list[tuple[str, Any]], layout: Layout) -> Iterator[Row]:
    start, first = rows[0]
    for place, row in rows:
        if not isinstance(row, list) or len(row) != len(first):
            raise ValueError(f"{place}: this is no array of {len(first)} fields, as the first is")
    as_text = [(place, list(map(str, row))) for place, row in rows]
    if header := has_header(as_text, layout):
        given, wanted = named_columns(as_text[0][1], layout, start)
    else:
        given, wanted = numbered_columns(len(first), layout, start)
    return ((place, (row[given], row[wanted])) for place, row in rows[header:])


def _parquet_rows(path: Path, layout: Layout) -> Iterator[Row]:
    import pyarrow
    from pyarrow import parquet

    content = _read_bytes(path)
    try:
        file = parquet.ParquetFile(pyarrow.BufferReader(content))
        fields = file.schema_arrow.names
        names = [fields[i] for i in named_columns(fields, layout, str(path))]
        # In batches, as a small file can unpack to more than the memory holds.
        rows = (row for part in file.iter_batches(4096, columns=names) for row in part.to_pylist())
        for number, row in enumerate(rows, 1):
            if any(value is not None for value in row.values()):
                yield f"{path}, row {number}", (row[names[0]], row[names[1]])
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path}: not valid Parquet: {error}") from None
