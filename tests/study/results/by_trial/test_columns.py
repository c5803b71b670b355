"""One declaration is all that a measured column needs."""

import json
import math

import pytest

from study import StudyError
from study.report.cell_tables import summary_frame
from study.results.by_trial.columns import COLUMNS, Column
from study.results.results import Results
from study.store.folder import Folder
from study.store.formats import Record
from tests.helpers import made_up_record, made_up_study, trial

SOURCE = {"teacher.family": "ssm", "grid": {"data.train_length": [2, 3]}, "seeds": 1}


@pytest.fixture
def declared(tmp_path, monkeypatch):
    """Declare a column, and return the results of records that have these fields."""

    def declared(column, **fields):
        monkeypatch.setitem(COLUMNS, column.name, column)
        folder = made_up_study(tmp_path, SOURCE, lambda *_: None).folder
        for entry in folder.manifest().entries:
            folder.write_record(made_up_record(entry.trials()[0], **fields), b"")
        return Results(Folder(folder.path))

    return declared


@pytest.mark.parametrize(
    ("how", "fields", "value"),
    [
        ({}, {"scalars": {"new": 300}}, 300),
        ({}, {"scalars": {"new": 300}, "diverged": True}, 300),
        ({"from_record": lambda record: record.steps[-1]}, {"diverged": True}, 200),
        ({"from_test": lambda tested: tested.mean("mse", tested.unseen)}, {"far": 0.5}, 0.5),
    ],
    ids=["stored", "stored by a diverged trial", "from the record", "from the test"],
)
def test_a_declared_column_is_in_the_table_and_in_the_summary(declared, how, fields, value):
    results = declared(Column("new", meaning="Made up", **how), **fields)
    assert results.table["new"].tolist() == [value] * 2
    assert summary_frame(results.cells, [])["new"].tolist() == [value] * 2


def test_a_declared_column_is_empty_for_records_without_it(declared):
    assert declared(Column("new", meaning="Made up")).table["new"].isna().all()


def test_a_column_of_text_is_in_the_table_and_in_no_statistic(declared):
    results = declared(Column("new", meaning="Made up", kind="text", from_test=lambda _: "near"))
    assert results.table["new"].tolist() == ["near"] * 2
    assert "new" not in summary_frame(results.cells, [])
    with pytest.raises(StudyError, match="new is not a measurement"):
        results.compare({"data.train_length": 2}, {"data.train_length": 3}, "new")


def test_stored_scalars_keep_their_types():
    scalars = {"count": 3, "whole": 3.0, "error": math.inf}
    stored = Record.parse(made_up_record(trial(), scalars=scalars).dump(), "record")
    assert repr(stored.scalars) == repr(scalars)


def test_a_record_without_scalars_does_not_name_them():
    assert "scalars" not in json.loads(made_up_record(trial()).dump())
