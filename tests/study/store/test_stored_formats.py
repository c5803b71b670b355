"""Results that a release has stored open, whole, in every later one."""

import shutil

import pandas as pd
import pytest

import study
from study.scheduling import runtime
from study.support.imports import ROOT

FORMATS = sorted((ROOT / "tests" / "fixtures").glob("format_*"))


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "results") / "kept"


def assert_holds(table, stored):
    """Columns may be added, and none may change."""
    expected = pd.read_csv(stored, dtype={"id": str}).dropna(axis=1, how="all")
    found = table[expected.columns].astype(expected.dtypes)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3)


def test_stored_results_open_with_the_numbers_that_they_had(folder):
    results = study.load(folder)
    assert (results.missing, results.folder.damaged) == (0, {})
    assert_holds(results.table, folder / "results.csv")
    assert_holds(results.candidates, folder / "candidates.csv")


def test_stored_weights_give_their_stored_numbers(folder):
    columns = ["id", "verdict", "fit_nmse", "extrapolation_nmse", "r2"]
    again, stored = study.evaluate(folder, quiet=True), study.load(folder).table
    pd.testing.assert_frame_equal(again[columns], stored[columns], rtol=1e-3)


def test_the_study_file_finds_all_its_records(folder, monkeypatch):
    monkeypatch.setattr(runtime, "connected", lambda _: pytest.fail("it trains"), raising=True)
    results = study.run(
        folder.with_suffix(".yaml"), {"train.recipe": "quick"}, out=folder.parent, quiet=True
    )
    assert results.missing == 0
    assert (folder / "report.html").exists()


def test_stored_results_get_a_convergence_and_a_cause(folder):
    table = study.load(folder).table.query("role == 'map'")
    assert set(table.convergence) <= {"stalled", "unfinished"} and set(table.attempts) == {1}
    assert table.cause.isna().equals(table.verdict == "generalizes")
