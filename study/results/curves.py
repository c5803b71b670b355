"""The table with a row for each trial and position, which is curves.parquet."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from study.results.by_trial.columns import CURVES
from study.results.extracts import Extract
from study.scores.normalized import nmse
from study.store.formats import Record

_FIRST = ("position", "mse", "label_variance", "nmse", *CURVES)
_AXES = ("position", "length")
_Part = dict[str, np.ndarray]  # one trial's rows, by column


def _encode(record: Record) -> bytes:
    """Return a line with the names of a trial's columns, and then their values in float64."""
    if not (measured := record.measurements):
        return b""
    test = dict(measured.test)
    error, baseline = test.pop("error"), test.pop("baseline")
    test.pop("weight", None)
    if measured.metric == "mse":
        test |= {"mse": error, "label_variance": baseline}
    columns = test | {"nmse": nmse(measured), measured.axis: measured.points}
    return ",".join(columns).encode() + b"\n" + np.array([*columns.values()], "<f8").tobytes()


def _decode(encoded: bytes) -> _Part:
    if not encoded:
        return {}
    end = encoded.index(b"\n")
    names = encoded[:end].decode().split(",")
    values = np.frombuffer(encoded, "<f8", offset=end + 1).reshape(len(names), -1)
    return dict(zip(names, values, strict=True))


_PART = Extract("curves", _encode, _decode)


def curves_frame(records: Mapping[str, Record], ids: Iterable[str]) -> pd.DataFrame:
    """Return the test's curves. A task that is tested by length leaves `position` empty."""
    parts = {i: part for i in ids if i in records and (part := _PART.of(records, i))}
    lengths = [len(part["nmse"]) for part in parts.values()]
    blank = np.full(max(lengths, default=0), np.nan)
    present = dict.fromkeys(name for part in parts.values() for name in part)
    columns: dict[str, Any] = {"id": pd.Series([*parts], dtype="str").repeat(lengths).array}
    for name in dict.fromkeys((*_FIRST, *present)):
        if name not in present:
            columns[name] = np.full(sum(lengths), np.nan)
            continue
        pairs = zip(parts.values(), lengths, strict=True)
        values = np.concatenate([x[name] if name in x else blank[:n] for x, n in pairs])
        whole = name in _AXES and all(name in part for part in parts.values())
        columns[name] = values.astype(np.int64) if whole else values
    return pd.DataFrame(columns, copy=False)
