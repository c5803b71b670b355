"""Another `train.max_steps` goes on from the stored work, and gives a fresh run's numbers."""

import re
from functools import partial

import pytest

from study.cli.dry_run import preview
from study.settings.study_file.study import read_study
from study.support.display import Display
from tests.helpers import computed_by
from tests.study.in_process import Killed
from tests.study.until_fit import ATTEMPT, HOPELESS, SOURCE, short_attempts  # noqa: F401

FITS = {"train.lr": 0.05}


@pytest.fixture
def run(run):
    return partial(run, source=SOURCE)


def outcome(results):
    (record,) = results.records.values()
    return computed_by(record), results.folder.weights(record.id, record.weights_sha256)


@pytest.mark.parametrize(("first", "left"), [(ATTEMPT, 2), (2 * ATTEMPT + 30, 1), (30, 3)])
def test_a_larger_budget_goes_on_from_the_last_whole_attempt(run, steps, tmp_path, first, left):
    run(HOPELESS | {"train.max_steps": first})
    raised = run(HOPELESS)
    assert sum(steps) == left * ATTEMPT
    assert outcome(raised) == outcome(run(HOPELESS, root=tmp_path / "fresh"))


def test_a_larger_budget_leaves_a_fitted_learner_alone(run, steps, tmp_path):
    run(FITS)
    raised = run(FITS | {"train.max_steps": 9999})
    assert steps == []
    assert outcome(raised) == outcome(
        run(FITS | {"train.max_steps": 9999}, root=tmp_path / "fresh")
    )


def test_a_smaller_budget_takes_no_learner_that_needed_more(run):
    assert run(FITS).table.steps_to_fit[0] > 20
    assert run(FITS | {"train.max_steps": 20}).table.steps_taken[0] == 20


def test_a_study_killed_in_a_second_attempt_ends_with_the_unbroken_numbers(run, steps, tmp_path):
    with pytest.raises(Killed):
        run(HOPELESS, until=ATTEMPT + 40)
    resumed = run(HOPELESS)
    assert sum(steps) == 2 * ATTEMPT - 40
    assert outcome(resumed) == outcome(run(HOPELESS, root=tmp_path / "fresh"))


def test_snapshots_under_another_test_are_of_the_same_training(run):
    first = run(FITS | {"eval.snapshots": 2})
    second = run(FITS | {"eval.snapshots": 2, "eval.length": 9})
    assert first.snapshots.step.tolist() == second.snapshots.step.tolist()
    assert len(second.snapshots) == 2 and outcome(first)[1] == outcome(second)[1]
    last, (row,) = second.snapshots.iloc[-1], second.rows
    assert (last.step, last.extrapolation_nmse) == (row["steps_taken"], row["extrapolation_nmse"])


def test_the_own_test_stands_at_the_step_of_the_kept_weights(run):
    results = run(HOPELESS | {"train.max_steps": ATTEMPT + 70, "eval.snapshots": 4})
    own = results.snapshots.set_index("step").loc[ATTEMPT]
    assert (
        own.fit_nmse == results.table.fit_nmse[0] and results.snapshots.step.is_monotonic_increasing
    )
    assert ATTEMPT < results.snapshots.step.max() < ATTEMPT + 70


def test_stopping_by_examples_outside_a_finite_set_gets_a_caveat(run):
    (caveat,) = run(FITS | {"data.train_size": 50, "train.max_steps": 20}).caveats
    assert "steps or settings were chosen on further sequences" in caveat


def test_tuning_compares_fixed_steps_and_its_winner_trains_until_it_fits(run):
    results = run(
        {"search": {"train.lr": [1e-5, 0.05], "prune": False}, "train.max_steps": ATTEMPT}
    )
    assert {row["steps_taken"] for row in results.rows if row["role"] == "candidate"} == {ATTEMPT}
    assert results.table[["train.lr", "remedy"]].values.tolist() == [[0.05, "none"]]


def test_a_dry_run_gives_a_range_and_knows_the_stored_work(run, tmp_path, capsys):
    run(HOPELESS | {"train.max_steps": ATTEMPT})
    preview(read_study(SOURCE, HOPELESS | {"train.max_steps": 10**6}), tmp_path, Display())
    said = " ".join(capsys.readouterr().out.split())
    assert "1 can go on from a checkpoint" in said
    assert re.search(r"Estimate: [^,]+ to [^,]+ of core time", said)
