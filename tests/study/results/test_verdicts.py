import numpy as np
import pytest

from study.results.outcomes import horizon, outcome
from study.results.verdicts import VERDICTS
from study.store.formats import Record
from study.support.imports import ROOT
from tests.helpers import made_up_record, trial


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        ([9, 0, 0, 0], 4),
        ([0, 0, 9, 0], 2),
        ([0, 9, 0, 0], 0),
        ([0, 1, 1, np.nan], 3),
        ([0, 0, np.inf, 0], 2),
    ],
)
def test_the_horizon_is_the_end_of_the_unbroken_run_from_T(curve, expected):
    assert horizon(np.array(curve), np.arange(1, 5), T=2, tolerance=1) == expected


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, "generalizes"),
        ({"far": 0.02}, "fits_only"),
        ({"far": np.inf}, "fits_only"),
        ({"fit": 0.02}, "underfit"),
        ({"fit": 0.02, "train_nmse": 0.02}, "underfit"),
        ({"fit": 0.02, "train_nmse": 0.001}, "overfit"),
        ({"fit": 0.02, "variance": 1e-11}, "uninformative"),
        ({"diverged": True}, "diverged"),
    ],
)
def test_the_first_verdict_that_applies_is_given_after_storage(fields, verdict):
    stored = Record.parse(made_up_record(trial(), **fields).dump(), "record")
    assert outcome(stored, stored.settings)["verdict"] == verdict


def test_labels_that_collapse_at_the_test_length_are_uninformative():
    record = made_up_record(trial(), far=0)
    record.measurements.test["baseline"] = np.array([1.0] * 11 + [9e-5])
    assert outcome(record, record.settings)["verdict"] == "uninformative"


def test_errors_follow_their_definitions_and_the_tolerance_applies_on_reading():
    record = made_up_record(trial(), far=0.5, variance=2.0)
    record.measurements.fit = {
        "error": np.array([1, 0, 0, 3.0]),
        "baseline": np.array([1, 1, 2, 6.0]),
    }
    row = outcome(record, record.settings | {"eval.tolerance": 0.6})
    assert (row["fit_mse"], row["fit_nmse"]) == (1, 0.4)
    assert (row["extrapolation_mse"], row["extrapolation_nmse"]) == (1, 0.5)
    assert row["test_mse"] == pytest.approx(8 / 12, abs=1e-5)
    assert (row["verdict"], row["horizon"]) == ("generalizes", 12)


def test_the_docs_give_each_verdict_its_meaning():
    page = (ROOT / "docs" / "method.md").read_text()
    for verdict in VERDICTS.values():
        assert f"| `{verdict.name}` | {verdict.meaning} |" in page
