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


def test_a_dry_run_gives_a_range_and_knows_the_stored_work(run, tmp_path, capsys):
    run(HOPELESS | {"train.max_steps": ATTEMPT})
    preview(read_study(SOURCE, HOPELESS | {"train.max_steps": 10**6}), tmp_path, Display())
    said = " ".join(capsys.readouterr().out.split())
    assert "1 can go on from a checkpoint" in said
    assert re.search(r"Estimate: [^,]+ to [^,]+ of core time", said)
