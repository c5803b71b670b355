import numpy as np
import pytest

from study.results.by_trial.outcomes import horizon, outcome
from study.results.by_trial.verdicts import VERDICTS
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


def with_curves(error, baseline):
    """The row of a trial of T = 4 with these curves, whose first four points are its fit."""
    record = made_up_record(trial(changes={"eval.length": len(error)}))
    curves = {"error": np.array(error, float), "baseline": np.array(baseline, float)}
    record.measurements.test = curves
    record.measurements.fit = {name: x[:4] for name, x in curves.items()}
    return outcome(record, record.settings)


@pytest.mark.parametrize("constant", [0, 1e-15])
def test_a_constant_label_does_not_end_the_horizon(constant):
    row = with_curves([1e-3] * 8, [constant, 2] * 4)
    assert (row["verdict"], row["horizon"]) == ("generalizes", 8)


def test_a_large_error_on_a_constant_label_still_ends_the_horizon():
    row = with_curves([0, 0, 0, 0, 0, 0, 0.021, 0], [0, 2] * 4)
    assert (row["verdict"], row["horizon"]) == ("fits_only", 6)


def test_extrapolation_is_read_where_the_label_last_varies():
    row = with_curves([0, 0, 0, 0, 0, 1, 0], [0, 2, 0, 2, 0, 2, 0])
    assert (row["verdict"], row["extrapolation_nmse"]) == ("fits_only", 0.5)


def test_labels_that_stay_constant_for_longer_than_ever_before_are_uninformative():
    assert with_curves([0] * 8, [0, 2, 0, 2, 0, 2, 0, 0])["verdict"] == "uninformative"


def test_a_fit_of_constant_labels_is_set_against_the_first_label_that_varies():
    row = with_curves([1e-6] * 6, [0, 0, 0, 0, 1e-5, 1])
    assert (row["verdict"], row["fit_nmse"]) == ("underfit", pytest.approx(0.1))


def test_lengths_with_only_one_answer_do_not_flatter_a_blind_guess():
    record = made_up_record(trial())
    wrong, examples = np.array([0, 1, 0, 0] * 3) / 512, np.full(12, 512)
    curves = {"error": wrong, "baseline": np.where(wrong, wrong, 1), "examples": examples}
    record.measurements.test = curves | {"chance": 1 - wrong}
    record.measurements.fit = {name: x[:4] for name, x in record.measurements.test.items()}
    row = outcome(record, record.settings)
    assert (row["verdict"], row["fit_nmse"]) == ("underfit", 1)
