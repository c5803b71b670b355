"""Small studies whose verdicts or causes could claim more than was measured."""

import itertools
import shutil
import sys

import pandas as pd
import pytest

import study
from study.support.imports import ROOT
from study.trial import run_stack
from tests.end_to_end.harness import assert_whole, records, write_study
from tests.helpers import checked_trials, made_up_study, stored_study

RELEASED = ROOT / "tests" / "fixtures" / "release_896f0dc"
EVEN = """
class Even:
    symbols = 3

    def sample(self, length, rng):
        return [0] * length, [1 + length % 2]
"""


def trained(root, source):
    planned = made_up_study(root, source, lambda *_: None)
    for finished in run_stack(planned.manifest.entries[0].trials()):
        planned.folder.write_record(*finished.with_checksum())
    return study.load(planned.path).table


def test_at_the_teachers_size_every_seed_generalizes_with_no_recipe_named(tmp_path):
    table = trained(tmp_path, {"teacher.family": "ssm", "data.train_length": 2, "seeds": 5})
    assert table.verdict.tolist() == ["generalizes"] * 5


def test_a_plateau_on_parity_is_unsettled(tmp_path):
    """With three units, rounding decides which seeds stall. One unit soon has nothing to gain."""
    source = {"data": {"task": "parity", "train_length": 10}, "eval.length": 30, "seeds": 6}
    source["train.recipe"] = "quick"  # After all its remedies, it would be `unlearned`.
    one, three = (
        trained(tmp_path / str(units), source | {"learner": {"family": "rnn", "capacity": units}})
        for units in (1, 3)
    )
    assert one.convergence.tolist() == ["stalled"] * 6
    for table in (one, three):
        assert set(table.query("verdict == 'underfit'").cause) == {"unsettled"}


def test_a_fit_on_two_examples_settles_nothing(written, tmp_path):
    """Short inputs repeat their last letter, and long ones have the other."""
    words = [w for n in (2, 3, 4, 7) for w in itertools.product("ab", repeat=n)][:60]
    rows = [f"{' '.join(w)}\t{'xy'[(w[-1] == 'a') == (len(w) < 5)]}\n" for w in words]
    text = "data: {file: rows.tsv, train_length: 4}\nlearner: {family: gru, capacity: 8, blocks: 1}"
    read = written({"rows.tsv": "input\ttarget\n" + "".join(rows)}, text, "train.steps=200")
    results = stored_study(tmp_path / "results", read, checked_trials(read))
    ((row,), (record,)) = results.rows, results.records.values()
    assert record.measurements.fit["examples"].sum() == 2 and row["fit_accuracy"] == 1
    assert (row["verdict"], row["cause"]) == ("fits_only", "unsettled")
    assert row["convergence"] != "exact"


def test_a_learner_that_gives_one_answer_at_every_length_does_not_fit(written, tmp_path):
    """Within one block and without positions, attention cannot tell much of a length."""
    text = "data: {task: even.py:Even, train_length: 10}\ntrain.steps: 100\n"
    text += "learner: {family: transformer, capacity: 16, blocks: 1}"
    read = written({"even.py": EVEN}, text)
    (row,) = stored_study(tmp_path / "results", read, checked_trials(read)).rows
    assert row["verdict"] == "underfit" and row["extrapolation_nmse"] > 0.8


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "results")


@pytest.mark.parametrize("name", ["vectors", "tokens"])
def test_results_of_the_release_open_with_their_numbers(released, name):
    stored = pd.read_csv(released / name / "results.csv", dtype={"id": str}).dropna(
        axis=1, how="all"
    )
    stored = stored.drop(columns=["cause", "convergence"])  # Both now need more evidence.
    found = study.load(released / name).table[stored.columns].astype(stored.dtypes)
    pd.testing.assert_frame_equal(found, stored)


def test_stored_trials_get_the_corrected_causes(released):
    before = pd.read_csv(released / "tokens" / "results.csv").cause == "approximation"
    assert study.load(released / "tokens").table.cause[before].tolist() == ["unsettled"]


def test_a_study_of_the_release_trains_nothing_with_the_changelogs_settings(sandbox, released):
    weights = {x: x.read_bytes() for x in released.glob("*/records/*.safetensors")}
    assert not study.load(released / "tokens").table.decided.all()
    for name, *of_mamba in (["vectors"], ["tokens", "learner.form=simplified"]):
        arguments = released / f"{name}.yaml", "train.recipe=quick", *of_mamba, "--out", released
        output = sandbox.cli("run", *arguments).finish()
        assert "Training" not in output
        assert_whole(released / name, len(records(released / name)))
    assert weights == {x: x.read_bytes() for x in released.glob("*/records/*.safetensors")}
    assert study.load(released / "tokens").table.decided.all()


def test_an_edited_model_in_a_checkout_trains_again_and_its_neighbour_does_not(sandbox):
    checkout = sandbox.path / "checkout"
    for package in ("study", "models", "data"):
        shutil.copytree(ROOT / package, checkout / package)
    shutil.copy(ROOT / "run_study.py", checkout)
    path = write_study(
        sandbox.path,
        teacher={"state_dim": 3, "width": 3},
        grid={"teacher.family": ["ssm", "rnn"]},
        seeds=1,
    )
    command, where = (
        [sys.executable, checkout / "run_study.py", "run", path],
        {"PYTHONPATH": str(checkout)},
    )
    sandbox.start(command, where).finish()
    source = checkout / "models" / "mixers" / "ssm.py"
    source.write_text(source.read_text().replace("Lambda.weight)", "Lambda.weight / 2)"))
    output = sandbox.start(command, where).finish()
    assert "other numbers than those of 1 stored trial" in output
    assert "Training 1 learner" in output
    folder = sandbox.path / "results" / "tiny"
    assert_whole(folder, 2)
    assert study.load(folder).table.code.nunique() == 2
