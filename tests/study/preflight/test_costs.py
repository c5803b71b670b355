"""Which cells are measured. tests/end_to_end/test_estimates.py has real measurements."""

import pytest

from study.preflight.costs import Costs
from study.preflight.process import PreflightProcess
from study.settings.estimates import Profile
from study.settings.study_file.study import read_study
from study.support.display import Display
from study.support.imports import ROOT


@pytest.fixture
def asked(monkeypatch):
    """The sizes that were measured. Each model takes a gigabyte for each unit."""
    sizes = []

    def ask(self, trial, trains):
        sizes.append(trial.settings["learner.args.size"])
        return Profile(0.1, 1.0, sizes[-1])

    monkeypatch.setattr(PreflightProcess, "profile", ask)
    return sizes


def costs_and_cells(*overrides):
    study = read_study(ROOT / "examples" / "own_model.yaml", ["data.train_length=2", *overrides])
    costs = Costs(study, PreflightProcess(1), Display(quiet=True))
    return costs, [cell.settings for cell in study.cells]


def test_once_trials_run_a_new_model_counts_as_the_largest_and_is_not_measured(asked):
    costs, (small, middle, large) = costs_and_cells()
    assert [costs.of(cell).gigabytes for cell in (large, small, small)] == [16, 2, 2]
    costs.stop_measuring()
    assert [costs.of(cell).gigabytes for cell in (small, middle)] == [2, 16]
    assert asked == [16, 2]


def test_a_stored_learner_costs_the_time_of_its_test_alone(asked):
    costs, (small, *_) = costs_and_cells("train.steps=100", "train.recipe=quick")
    assert costs.of(small, trains=False).seconds == 1.0
    assert costs.of(small).seconds == pytest.approx(100 * 0.1 + 1.0)


def test_a_model_above_the_limit_of_memory_gets_a_warning(asked, capsys):
    costs, (small, _, large) = costs_and_cells("resources.memory_gb=4")
    costs.of(small)
    assert not capsys.readouterr().err
    costs.of(large)
    assert "more than resources.memory_gb (4)" in capsys.readouterr().err
