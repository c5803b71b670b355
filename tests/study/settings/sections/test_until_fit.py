"""The settings of training until it fits."""

import pytest

from study.settings.sections.train import tolerance_warnings
from study.settings.study_file.study import read_study
from study.support.errors import StudyError

COPY = {"data.task": "copy", "learner.family": "gru"}


def cell(changes):
    return read_study(COPY | changes).cells[0].settings


@pytest.mark.parametrize(
    ("changes", "steps"),
    [
        ({}, "auto"),
        ({"data.task": "parity"}, "auto"),
        ({"train.steps": " Auto"}, "auto"),
        ({"train.recipe": "quick", "train.steps": "auto"}, "auto"),
        ({"train.recipe": "quick"}, 3000),
        ({"train.steps": 70}, 70),
        ({"train.schedule": "cosine"}, 3000),
        ({"train.keep_best": True}, 3000),
        ({"data.task": "running_sum"}, 2000),
    ],
)
def test_auto_is_the_default_where_accuracy_is_scored_and_nothing_needs_a_number(changes, steps):
    assert cell(changes)["train.steps"] == steps


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"train.max_steps": 49}, "max_steps: training would end within the warm-up.*warmup is 50"),
        ({"train.curriculum": True, "data.train_length": 1}, "several training lengths.*only 1"),
        (
            {"train.curriculum": True, "data.task": "recall", "data.train_length": 16},
            "recall has only 16, as each pair",
        ),
        ({"train.curriculum": True, "data.train_size": 9}, "trains on a fixed set"),
        ({"train.curriculum": True, "data.task": "running_sum"}, "scored by accuracy"),
        ({"train.steps": "auto", "data.task": "running_sum"}, "scored by accuracy"),
        ({"train.steps": "auto", "train.keep_best": True}, "keep_best needs a whole number"),
        ({"train.max_steps": 99, "train.keep_best": True}, "keep_best needs a whole number"),
        ({"train.overtrain": 4, "train.recipe": "quick"}, "applies only where train.steps is auto"),
        ({"search.train.max_steps": [99, 999]}, "would all be alike"),
        ({"train.steps": "automatic"}, "expected auto, or a whole number"),
        ({"train.overtrain": 0.5}, "expected a number in"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(changes, reason):
    with pytest.raises(StudyError, match=reason):
        cell(changes)


def test_without_remedies_an_automatic_curriculum_is_none():
    fixed = {"train.steps": 9}
    assert cell(fixed | {"train.curriculum": "auto"}) == cell(fixed | {"train.curriculum": False})


def test_a_verdict_that_asks_more_than_training_does_gets_a_warning():
    strict = {"eval.tolerance": 0.001}
    assert tolerance_warnings([cell(strict)])
    assert not tolerance_warnings([cell({}), cell(strict | {"train.fit_tolerance": 0.001})])
