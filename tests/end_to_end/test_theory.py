"""Whole trials of the exact recipe, at its full length, end as the theory says."""

import pytest
import safetensors.torch
import torch

from study.trial import retest, run_stack
from tests.study.trial.phases.test_finish import rows, stack_of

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
