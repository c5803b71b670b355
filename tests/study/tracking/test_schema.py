import sqlite3
from contextlib import closing

import pytest

from study.tracking import schema
from study.tracking.database import REVISION, Database
from study.tracking.experiment import check_database
from study.tracking.target import Target


def lines(dump):
    """A migration may list a table's constraints in any order."""
    return sorted(line.rstrip(",") for line in dump.splitlines())


def test_the_dump_is_what_mlflows_migrations_make(tmp_path):
    schema.create_tables(tmp_path / "mlflow.db")
    if not (tmp_path / "mlflow.db").exists():
        pytest.skip("this MLflow has another schema; run `python -m study.tracking.schema`")
    assert lines(schema.DUMP.read_text()) == lines(schema.migrated_dump())


def test_our_sql_serves_only_the_revision_that_it_was_written_for(tmp_path):
    assert f"VALUES('{REVISION}')" in schema.DUMP.read_text()
    with closing(sqlite3.connect(file := tmp_path / "mlflow.db")) as connection:
        connection.executescript(schema.DUMP.read_text())
        assert Database(file, None).has_known_schema()
        connection.executescript("update alembic_version set version_num = 'same columns'")
    assert not Database(file, None).has_known_schema()


def test_a_dump_of_another_schema_is_not_used(tmp_path, monkeypatch):
    (other := tmp_path / "other.sql").write_text("CREATE TABLE stale (x);")
    monkeypatch.setattr(schema, "DUMP", other)
    check_database(Target(tmp_path))
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as connection:
        tables = {name for (name,) in connection.execute("select name from sqlite_master")}
    assert "runs" in tables and "stale" not in tables
