"""Two studies at once under one root, each on a Ray of its own, with MLflow on sqlite."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import study
from tests.end_to_end.harness import assert_whole, numbers


@pytest.fixture(scope="module")
def twins(sandbox, gate):
    """They start in a folder that has a `models` and a `data` of the user's."""
    (sandbox.path / "models.py").write_text("raise ImportError('the models of a user')")
    (sandbox.path / "data").mkdir()
    (sandbox.path / "data" / "__init__.py").write_text("raise ImportError('the data of a user')")
    first, second = (sandbox.path / "résultats 1" / name for name in ("a", "b"))
    short = ("smoke", "train.steps=60", "seeds=2", "--out", first.parent)
    with gate.closed():
        runs = [sandbox.cli("run", *short, f"name={name}", env=gate.env) for name in "ab"]
        runs[0].wait_until((first / "manifest.json").exists, "its manifest")
        rival = sandbox.cli("run", *short, "name=a").finish(2)
        runs[1].wait_until(lambda: "Training" in runs[1].output, "its plan")  # It could copy later.
    outputs = [run.finish() for run in runs]
    return SimpleNamespace(first=first, second=second, rival=rival, outputs=outputs)


def test_both_studies_finish_whole(twins):
    assert_whole(twins.first, 16)
    assert_whole(twins.second, 16)


def test_both_studies_give_the_same_numbers(twins):
    assert "Copied" not in "".join(twins.outputs)
    pd.testing.assert_frame_equal(numbers(twins.first), numbers(twins.second), check_exact=True)


def test_a_study_that_is_running_cannot_be_run_again(twins):
    assert "already running" in twins.rival


def test_the_libraries_say_nothing(twins):
    assert not re.search(r"(?i)\bray\b|lightning|tune|warning", "".join(twins.outputs))


def test_evaluate_at_the_studys_own_length_gives_its_numbers(twins):
    again, stored = study.evaluate(twins.first, 20, quiet=True), study.load(twins.first).table
    columns = ["fit_nmse", "extrapolation_nmse", "test_mse", "r2", "r2_untrained", "r2_transfer"]
    np.testing.assert_allclose(again[columns], stored[columns], rtol=1e-5)
    assert again.verdict.equals(stored.verdict)


def test_evaluate_at_the_training_length_claims_no_horizon(twins):
    assert study.evaluate(twins.first, 4, quiet=True).horizon.isna().all()


@pytest.fixture(scope="module")
def corners(twins):
    return study.evaluate(twins.first, 4, region="corners", quiet=True)


def test_evaluate_on_a_region_leaves_the_fit_as_it_was(twins, corners):
    assert (corners.fit_nmse == study.evaluate(twins.first, 20, quiet=True).fit_nmse).all()


def test_evaluate_on_a_region_that_training_saw_claims_no_horizon(corners):
    assert corners.horizon.isna().all()


def test_evaluate_names_its_file_for_the_length_and_the_region(twins, corners):
    assert (twins.first / "results_at_4_corners.csv").exists()
