"""The table with a row for each trial, and the CSV text of any table."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from study.results.by_trial.columns import COLUMNS, Row
from study.results.by_trial.outcomes import derive_row
from study.settings.dotted import Settings, has_indistinct_values
from study.settings.schema import SETTINGS
from study.store.formats import Failure, Record

JUDGEMENTS = (
    "verdict",
    "realizable",
    "convergence",
    "cause",
    "decided",
    "counterexample",
    "searched",
)
_LAST = ("control_nmse", "role", "numerics", "code", "processor", "error")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


def trial_row(role: str, settings: Settings, seed: int, stored: Record | Failure) -> Row:
    return settings | {"role": role} | derive_row(settings, seed, stored)


def _names(rows: Iterable[Row]) -> dict[str, None]:
    return dict.fromkeys(itertools.chain.from_iterable(rows))


def with_distinct_values(cells: list[Settings]) -> list[Settings]:
    """Return the cells with values by which they can be grouped.

    To Python and to pandas, 0 equals False and 1 equals 1.0 and True. Where an argument of a user's
    code takes such values, or a list or a mapping, all its values are given as text, so that no
    two cells are merged.
    """
    arguments = [key for key in _names(cells) if ".args." in key]
    spelt = [key for key in arguments if has_indistinct_values(cell.get(key) for cell in cells)]
    if not spelt:
        return cells
    return [cell | {k: repr(cell[k]) for k in spelt if cell.get(k) is not None} for cell in cells]


def as_text(value: object) -> str:
    return "null" if value is None else str(value)


def final_error(row: Row) -> float | None:
    return np.inf if row.get("verdict") == "diverged" else row.get("extrapolation_nmse")


def trials_frame(rows: list[Row]) -> pd.DataFrame:
    return joined_frame([(row, [{}]) for row in rows])


def joined_frame(groups: list[tuple[Row, list[Row]]]) -> pd.DataFrame:
    """Return the table of trials, from pairs of what some trials share and their own rows.

    Every column is always there. One that cannot apply to a trial is empty.
    """
    groups = [group for group in groups if group[1]]
    group_of = np.arange(len(groups)).repeat([len(rows) for _, rows in groups])
    shared = _transposed(with_distinct_values([common for common, _ in groups]))
    own = _transposed([row for _, rows in groups for row in rows])
    given = shared | own
    measures = (name for name in COLUMNS if name not in _LAST)
    arguments = (name for name in given if ".args." in name)
    first = ("id", "seed", *SETTINGS, *arguments, *JUDGEMENTS, *measures)
    further = (name for name in given if name not in first and name not in _LAST)

    def column(name: str) -> "pd.Series[Any]":
        if name in own:
            return _column(own[name])
        if name in shared:
            return _column(shared[name]).take(group_of).reset_index(drop=True)
        return pd.Series(np.full(len(group_of), np.nan), copy=False)

    return pd.DataFrame({name: column(name) for name in (*first, *further, *_LAST)}, copy=False)


def rows_frame(rows: list[Row]) -> pd.DataFrame:
    return pd.DataFrame({name: _column(values) for name, values in _transposed(rows).items()})


def _transposed(rows: list[Row]) -> dict[str, Sequence[Any]]:
    """Return the columns, visiting each row once: far quicker than once for each column."""
    names = _names(rows)
    columns = zip(*([*map(row.get, names)] for row in rows), strict=True)
    return dict(zip(names, columns, strict=True))


def _column(values: Sequence[Any]) -> "pd.Series[Any]":
    types = set(map(type, values))
    if types == {int, type(None)}:
        return pd.Series(values, dtype="Int64")  # or 20 would be written as 20.0
    if types <= {float, type(None)}:
        return pd.Series(np.array(values, dtype=float), copy=False)
    return pd.Series(list(values))


def to_csv(table: pd.DataFrame) -> str:
    """Return CSV text, with an apostrophe before what a spreadsheet would run as a formula.

    Otherwise it is the text of pandas, which takes several times as long.
    """
    columns = [_fields(table[name]) for name in table]
    lines = map(",".join, zip(*columns, strict=True))
    return "\n".join([",".join(_quoted(str(name)) for name in table), *lines, ""])


def _fields(column: "pd.Series[Any]") -> list[str]:
    """Return a column's fields, spelling each distinct value once."""
    if column.dtype == object:  # Its values may be equal and yet be spelt differently.
        return ["" if gap else _field(x) for x, gap in zip(column, column.isna(), strict=True)]
    if column.dtype == np.float64:  # By their bits, as -0.0 equals 0.0.
        places, bits = pd.factorize(column.to_numpy().view(np.int64))
        texts = ["" if math.isnan(x) else repr(x) for x in bits.view(np.float64).tolist()]
    else:
        places, distinct = pd.factorize(column)
        texts = [*map(_field, distinct.tolist()), ""]  # A missing value has the place -1.
    fields: list[str] = np.array(texts, dtype=object)[places].tolist()
    return fields


def _field(value: object) -> str:
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return _quoted(f"'{value}" if risky else str(value))


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
