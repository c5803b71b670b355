"""Direct access by SQL to our own mlflow.db, to add an experiment and to read or add many runs.

MLflow's client takes 3 ms to read a run and 60 ms to write one, and has no call for many. Nor can
it choose an experiment's id. So these jobs go straight to its tables, as long as the database
has the revision of MLflow's schema that they were written for.
"""

import secrets
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient

from study.tracking.annotations import FINGERPRINT, NAME, Tags
from study.tracking.content import RunContent
from study.tracking.run import FINISHED, Run, now

REVISION = "f4a9b2c7d1e6"  # Change it only after reading what MLflow's later migrations do.
BUSY_SECONDS = 60  # to wait for another study's write
_COLUMNS = {
    "experiments": "experiment_id name artifact_location lifecycle_stage creation_time "
    "last_update_time workspace",
    "experiment_tags": "key value experiment_id",
    "runs": "run_uuid name source_type source_name entry_point_name user_id status start_time "
    "end_time source_version lifecycle_stage artifact_uri experiment_id deleted_time",
    "tags": "key value run_uuid",
    "params": "key value run_uuid",
    "metrics": "key value timestamp step is_nan run_uuid",
    "latest_metrics": "key value timestamp step is_nan run_uuid",
}
Rows = dict[str, list[tuple[Any, ...]]]  # by table


@dataclass
class Database:
    path: Path
    client: MlflowClient

    def has_known_schema(self) -> bool:
        with self._connect() as connection:
            revisions = connection.execute("select version_num from alembic_version").fetchall()
        return revisions == [(REVISION,)]

    def add_experiment(self, number: int, name: str, artifacts: str | None, tags: Tags) -> bool:
        """Add an experiment with that id. Return False if its id or its name is taken."""
        row = (number, name, artifacts, "active", created := now(), created, "default")
        tag_rows = [(*tag, number) for tag in tags.items()]
        try:
            self._insert({"experiments": [row], "experiment_tags": tag_rows})
        except sqlite3.IntegrityError:
            return False
        return True

    def runs(self, experiment: str) -> Iterator[Run]:
        """Yield every run of an experiment, the newest first."""
        with self._connect() as connection:
            found = connection.execute(
                "select run_uuid, artifact_uri, start_time, status, lifecycle_stage from runs "
                "where experiment_id = ? order by start_time desc, run_uuid",
                [experiment],
            )
            for run, uri, started, status, stage in found.fetchall():
                tags = connection.execute("select key, value from tags where run_uuid = ?", [run])
                yield Run(self.client, run, uri, started, status, stage != "active", dict(tags))

    def add_runs(self, experiment: str, contents: list[RunContent]) -> list[Run]:
        """Add finished runs, all or none."""
        artifacts = self.client.get_experiment(experiment).artifact_location
        at, added = now(), []
        rows: Rows = defaultdict(list)
        for content in contents:
            # Ids that rise keep the writes to each of the tables' indexes together.
            run = f"{time.time_ns():016x}{secrets.token_hex(8)}"
            uri = f"{artifacts}/{run}/artifacts"
            tags = content.tags_keeping_edits({}) | {FINGERPRINT: content.fingerprint}
            source, rest = ("UNKNOWN", "", "", "unknown"), ("active", uri, experiment, None)
            rows["runs"].append((run, tags[NAME], *source, FINISHED, at, at, "", *rest))
            rows["tags"] += [(*tag, run) for tag in tags.items()]
            rows["params"] += [(*param, run) for param in content.params.items()]
            for name, series in content.series.items():
                points = [(name, x, at, step, False, run) for step, x in sorted(series.items())]
                rows["metrics"] += points
                rows["latest_metrics"].append(points[-1])
            added.append(Run(self.client, run, uri, at, FINISHED, False, tags))
        self._insert(rows)
        return added

    def _connect(self) -> closing[sqlite3.Connection]:
        existing = f"{self.path.resolve().as_uri()}?mode=rw"
        return closing(sqlite3.connect(existing, BUSY_SECONDS, uri=True))

    def _insert(self, rows: Rows) -> None:
        with self._connect() as connection, connection:
            for table, values in rows.items():
                names = _COLUMNS[table].split()
                marks = ", ".join("?" * len(names))
                statement = f"insert into {table} ({', '.join(names)}) values ({marks})"
                connection.executemany(statement, values)
