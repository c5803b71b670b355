"""The index saves reading records, and never changes a result."""

import math
import os
import shutil

import pandas as pd
import pytest

import study
from study.results import index, records
from study.results.by_trial.tables import trial_row, trials_frame
from study.store.formats import Record
from tests.helpers import OUTCOMES, made_up_record, made_up_study

VERDICTS = [*OUTCOMES, "failed", None]
SOURCE = {
    "grid": {"teacher.family": ["ssm", "transformer"], "eval.tolerance": [0.01, 0.6]},
    "seeds": len(VERDICTS),
}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "SETTLED_SECONDS", 0)
    results = made_up_study(tmp_path, SOURCE, lambda _, seed: VERDICTS[seed])
    for made, far in zip(results.manifest.entries[0].trials(), (math.inf, 1 / 3), strict=False):
        results.folder.write_record(made_up_record(made, far=far), b"")
    study.load(results.path)
    return results.path


@pytest.fixture
def parsed(path, monkeypatch):
    """The names of the records that were parsed from now on."""
    names, parse = [], Record.parse
    monkeypatch.setattr(Record, "parse", lambda x, name: names.append(name) or parse(x, name))
    return names


def assert_true_to_the_records(path):
    results = study.load(path)
    folder, manifest = results.folder, results.manifest
    rows = [
        trial_row(entry.role, entry.settings, seed, stored)
        for entry, seed, i in manifest.trials()
        if (stored := folder.record(i) or folder.failure(i))
    ]
    pd.testing.assert_frame_equal(results.table, trials_frame(rows), check_exact=True)
    assert repr(results.rows) == repr(rows)


@pytest.mark.parametrize(
    "harm",
    [lambda b: b, None, lambda b: b[:500], lambda b: b.replace(b"fits_only", b"underfit!")],
    ids=["sound", "deleted", "cut", "edited"],
)
def test_whatever_becomes_of_the_index_the_table_is_that_of_the_records(path, harm):
    file = path / index.INDEX
    file.write_bytes(harm(file.read_bytes())) if harm else file.unlink()
    assert_true_to_the_records(path)


def test_a_table_needs_no_record_parsed_even_in_a_copied_folder(path, parsed, tmp_path):
    results = study.load(shutil.copytree(path, tmp_path / "copy"))
    assert (len(results.table), parsed) == (4 * (len(VERDICTS) - 1), [])
    assert len(results.curves) and len(parsed) == len(results.records)


def test_a_record_that_changes_is_read_again_though_it_keeps_its_size_and_date(path, parsed):
    file = next(path.glob("records/*.json"))
    before = file.stat()
    file.write_text(file.read_text().replace('"train_seconds":1.0', '"train_seconds":7.0'))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert set(study.load(path).table.query("id == @file.stem").train_seconds) == {7}
    assert set(parsed) == {str(file)}


def test_a_file_that_was_only_just_written_is_not_known_by_its_times(path, monkeypatch):
    monkeypatch.setattr(index, "SETTLED_SECONDS", 3600)
    assert index._stamp(next(path.glob("records/*.json"))) == ""


def test_a_deleted_record_leaves_the_table(path):
    next(path.glob("records/*.json")).unlink()
    assert_true_to_the_records(path)


def test_an_index_of_other_code_is_not_used(path, parsed, monkeypatch):
    monkeypatch.setattr(index, "package_digest", lambda: "another")
    assert len(study.load(path).records) == len(set(parsed))


def test_a_study_of_ordinary_size_outlives_its_folder(path):
    expected, results = study.load(path).curves, study.load(path)
    shutil.rmtree(path)
    assert results.curves.equals(expected)


def test_a_large_study_finds_its_records_from_another_working_folder(path, monkeypatch):
    expected = study.load(path).curves
    monkeypatch.setattr(records, "HELD", 2)
    monkeypatch.chdir(path.parent)
    results = study.load(path.name)
    monkeypatch.chdir(path)
    assert results.curves.equals(expected)


def test_a_large_study_never_gives_curves_that_are_not_its_tables(path, monkeypatch):
    monkeypatch.setattr(records, "HELD", 2)
    results = study.load(path)
    results.folder.write_record(made_up_record(results.manifest.entries[0].trials()[0]), b"")
    with pytest.raises(study.StudyError, match="has changed since the study was loaded"):
        results.curves  # noqa: B018
