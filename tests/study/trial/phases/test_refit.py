"""Refits: where they run, what they reach, and that they go on from a checkpoint."""

import numpy as np
import pytest
import torch

from data import Batch
from study.trial import Observer, run_stack
from study.trial.phases.refit import whitening
from tests.helpers import computed_by, trial

# Too short a descent and finish for an exact fit.
PAPER = {"teacher.style": "paper", "teacher.state_dim": 3, "teacher.width": 3}
PAPER |= {"train.recipe": "exact", "train.finish_steps": 1, "train.restarts": 0}


@pytest.mark.parametrize(
    ("changes", "default"),
    [
        ({}, True),
        ({"teacher.style": "balanced"}, False),
        ({"teacher.gap": 0.1}, False),
        ({"learner.capacity": 30}, False),
        ({"learner.capacity": 2}, False),
    ],
)
def test_by_default_they_serve_small_learners_of_the_papers_teachers(changes, default):
    assert bool(trial("ssm", 0, PAPER | changes).settings["train.refits"]) == default


def test_whitened_labels_vary_alike_in_every_direction():
    generator = torch.Generator().manual_seed(0)
    mixing = torch.randn(3, 3, generator=generator).double() * torch.tensor([1, 1e-1, 1e-3])
    labels = (mixing @ torch.randn(3, 500, generator=generator).double()).view(1, 3, 1, 500) + 7
    whitened = whitening(Batch(labels, labels)) @ labels[0, :, 0]
    variance = float(labels.var(3).mean())
    assert np.cov(whitened.numpy()) == pytest.approx(variance * np.eye(3), abs=1e-6)


def test_they_reach_the_exact_fit_that_the_finish_missed():
    plain, refitted = (
        run_stack([trial("ssm", 0, PAPER | x)])[0].record for x in ({"train.refits": 0}, {})
    )
    assert refitted.validation_nmse < 1e-16 < 1e-6 < plain.validation_nmse
    assert refitted.finish.ending == "exact" and refitted.finish.errors[:2] == plain.finish.errors
    assert refitted.scalars["refits"] >= len(refitted.finish.errors) - 2 > 0


def test_refits_that_gain_nothing_leave_the_finishs_log_and_are_counted_whichever_attempt_wins():
    hopeless = PAPER | {"learner.state_dim": 1, "train.finish_steps": 50, "train.restarts": 1}
    trials = [trial("ssm", seed, hopeless | {"train.refits": 8}) for seed in range(3)]
    for record, _ in run_stack(trials):
        assert record.scalars["refits"] == 8
        assert len(set(record.finish.errors[-8:])) > 1


def test_a_member_goes_on_from_between_two_refits_as_if_it_had_not_stopped():
    saved = []

    class Keeper(Observer):
        checkpoint_seconds = 0

        def saved(self, checkpoints):
            saved.extend(x for x in checkpoints[1:] if x.phase == 2)

    hopeless = PAPER | {"learner.state_dim": 2, "train.refits": 2}
    trials = [trial("ssm", seed, hopeless) for seed in range(2)]
    whole = run_stack(trials, observer=Keeper())[1]
    (resumed,) = run_stack(trials[1:], {trials[1].id: saved[2]})
    assert resumed.record.resumed_at and resumed.weights == whole.weights
    assert computed_by(resumed.record) == computed_by(whole.record)
