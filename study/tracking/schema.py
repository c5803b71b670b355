"""The tables of a new mlflow.db, from a dump, as MLflow's migrations would take a second.

`python -m study.tracking.schema` writes the dump again, for the MLflow that is installed.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy
from mlflow.store.db import utils

DUMP = Path(__file__).with_suffix(".sql")
_HEADING = "-- MLflow's schema (Apache License 2.0), as dumped by schema.py.\n"


def create_tables(database: Path) -> None:
    """Give a new database the dump's tables. For an MLflow of another schema, leave it empty."""
    dump = DUMP.read_text()
    if f"VALUES('{utils._get_latest_schema_revision()}')" in dump:
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript(dump)


def migrated_dump() -> str:
    """Return the dump of a database that has been through MLflow's own migrations."""
    engine = sqlalchemy.create_engine("sqlite://")
    utils._initialize_tables(engine)
    with closing(engine.raw_connection()) as connection:
        lines = "\n".join(connection.iterdump()).splitlines()
    return _HEADING + "".join(f"{line.rstrip()}\n" for line in lines)


if __name__ == "__main__":
    DUMP.write_text(migrated_dump())
