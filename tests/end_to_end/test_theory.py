"""Whole trials of the exact recipe, at its full length, end as the theory says."""

import pytest
import safetensors.torch
import torch

from study.trial import retest, run_stack
from tests.helpers import with_search
from tests.study.trial.phases.test_finish import rows, stack_of
from tests.study.trial.worst_fit.test_directions import SYMMETRIES
from tests.study.trial.worst_fit.test_search import numpy_errors, stored_row

SIZE_8 = {"teacher.state_dim": 8, "teacher.width": 8, "data.dim": 8, "data.train_length": 2}
SIZE_8 |= {"train.recipe": "exact", "eval.length": 100}
SIZE_8 |= dict.fromkeys(("train.steps", "train.batch_size", "train.warmup"), ...)


@pytest.mark.parametrize("family", ["deepset", "transformer", "ssm", "rnn"])
def test_a_learner_of_the_teachers_size_generalizes_exactly_from_two_tokens(family):
    for row in rows(family, SIZE_8):
        assert (row["verdict"], row["convergence"], row["cause"]) == ("generalizes", "exact", None)
        assert row["fit_nmse"] < 1e-20 and row["extrapolation_nmse"] < 1e-12


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"learner.capacity": 9}, "identification"),
        ({"learner.capacity": 9, "data.train_length": 3}, None),
        ({"learner.capacity": 6}, "approximation"),
        ({"train.recipe": "default", "train.steps": 60}, "unsettled"),
        ({"train.steps": 60}, "unsettled"),
        ({"data.train_size": 10}, "estimation"),
    ],
)
def test_an_ssm_gets_the_cause_that_theory_gives_it_in_most_seeds(changes, cause):
    assert [row["cause"] for row in rows("ssm", SIZE_8 | changes, 5)].count(cause) >= 3


def searched(family, changes, seeds):
    trials = stack_of(family, SIZE_8 | changes, seeds)
    return list(map(with_search, trials, run_stack(trials)))


@pytest.mark.parametrize("family", SYMMETRIES)
def test_at_the_teachers_size_no_other_exact_fit_is_found_and_only_symmetries_are_left(family):
    for found in map(stored_row, searched(family, {}, 3)):
        assert (found["counterexample"], found["free_directions"]) == ("none", 0)
        assert found["symmetries"] == SYMMETRIES[family](8)


@pytest.mark.parametrize(("family", "spare", "T"), [("rnn", 1, 2), ("ssm", 2, 3), ("ssm", 4, 5)])
def test_up_to_one_token_more_than_the_spare_units_an_exact_fit_fails(family, spare, T):
    learners = searched(family, {"learner.capacity": 8 + spare, "data.train_length": T}, 5)
    found = [x for x in learners if stored_row(x).get("counterexample") == "found"]
    assert len(found) + sum(stored_row(x)["cause"] == "identification" for x in learners) >= 4
    for errors in (numpy_errors(x, count=50) for x in found):
        assert errors[:T].max() < 1e-16 and errors[T:].max() > 0.01


def test_with_two_tokens_more_than_its_spare_units_no_exact_fit_of_an_ssm_fails():
    learners = searched("ssm", {"learner.capacity": 10, "data.train_length": 4}, 3)
    assert {stored_row(x)["counterexample"] for x in learners} <= {"near", "none"}


def test_the_papers_own_sigmoid_ssm_ends_exact():
    paper = {"teacher.style": "paper", "teacher.hidden_layers": 2}
    paper |= dict.fromkeys(("teacher.state_dim", "teacher.width", "data.dim"), 6)
    assert [found["convergence"] for found in rows("ssm", SIZE_8 | paper, 5)].count("exact") >= 4


def test_weights_are_stored_and_tested_in_float64():
    (made,) = trials = stack_of("ssm", SIZE_8, 1)
    (finished,) = run_stack(trials)
    assert {x.dtype for x in safetensors.torch.load(finished.weights).values()} == {torch.float64}
    again = retest(made, finished).test["error"]
    assert again.tolist() == finished.record.measurements.test["error"].tolist()


def test_noisy_labels_stay_noisy_in_the_finish():
    (finished,) = run_stack(stack_of("ssm", SIZE_8 | {"data.label_noise": 0.03}, 1))
    assert finished.record.finish.errors[-1] > 0.03**2 and finished.record.validation_nmse > 1e-8


@pytest.mark.parametrize("restarts", [0, 1, 3])
def test_a_learner_that_always_stalls_uses_all_its_restarts_and_no_more(restarts):
    given = SIZE_8 | {"teacher.gap": 0.001, "train.steps": 1000, "train.restarts": restarts}
    assert rows("ssm", given, 1)[0]["attempts"] == restarts + 1
