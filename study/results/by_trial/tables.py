"""The tables with a row for each trial, and with a row for each trial and position."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from study.results.by_trial.columns import COLUMNS, CURVES, Row
from study.results.by_trial.outcomes import derive_row
from study.scores.normalized import nmse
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
_CURVES = ("position", "mse", "label_variance", "nmse", *CURVES)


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


def curves_frame(records: Iterable[Record]) -> pd.DataFrame:
    """Return the test's curves. A task that is tested by length leaves `position` empty."""
    ids, parts = [], list[Mapping[str, np.ndarray]]()
    for record in records:
        if measured := record.measurements:
            test = dict(measured.test)
            error, baseline = test.pop("error"), test.pop("baseline")
            test.pop("weight", None)
            if measured.metric == "mse":
                test |= {"mse": error, "label_variance": baseline}
            ids.append(record.id)
            parts.append(test | {"nmse": nmse(measured), measured.axis: measured.points})
    lengths = [len(part["nmse"]) for part in parts]
    blank = np.full(max(lengths, default=0), np.nan)
    columns: dict[str, Any] = {"id": pd.Series(ids, dtype="str").repeat(lengths).array}
    for name in dict.fromkeys((*_CURVES, *(name for part in parts for name in part))):
        pieces = [part.get(name, blank[:n]) for part, n in zip(parts, lengths, strict=True)]
        columns[name] = np.concatenate(pieces) if pieces else np.empty(0)
    return pd.DataFrame(columns, copy=False)


def to_csv(table: pd.DataFrame) -> str:
    """Return CSV text, with an apostrophe before what a spreadsheet would run as a formula."""

    def escape(value: Any) -> Any:
        risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if risky else value

    text = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    safe = table.assign(**{str(name): table[name].map(escape) for name in text})
    return str(safe.to_csv(index=False, lineterminator="\n"))
