"""The table with a row for each trial and each step at which it took the test."""

from collections.abc import Iterable, Mapping

import pandas as pd
from pydantic_core import from_json, to_json

from study.results.by_trial.columns import Row
from study.results.by_trial.outcomes import test_columns
from study.results.extracts import Extract
from study.store.formats import Record, Snapshot

_MEASURES = ("fit_nmse", "extrapolation_nmse", "fit_accuracy", "unseen_accuracy")


def _encode(record: Record) -> bytes:
    """Return the rows of a trial's snapshots, in the order of their steps. One is its own test."""
    rows = []
    if record.measurements:
        own = Snapshot(step=record.kept_step, measurements=record.measurements)
        for snapshot in sorted([*record.snapshots, own], key=lambda snapshot: snapshot.step):
            found = test_columns(snapshot.measurements, record.settings)
            rows.append({"step": snapshot.step} | {name: found.get(name) for name in _MEASURES})
    return to_json(rows)


_ROWS: Extract[list[Row]] = Extract("snapshots", _encode, from_json)


def snapshots_frame(records: Mapping[str, Record], rows: Iterable[Row]) -> pd.DataFrame:
    """Return the snapshots of those of the trials' rows that asked for any."""
    ids = dict.fromkeys(row["id"] for row in rows if row.get("eval.snapshots"))
    found = [{"id": i} | row for i in ids if i in records for row in _ROWS.of(records, i)]
    table = pd.DataFrame(found, columns=["id", "step", *_MEASURES])
    return table.astype({"step": int} | dict.fromkeys(_MEASURES, float))
