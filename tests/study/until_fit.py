"""Small learners that train until they fit, in attempts that are short enough for a test."""

import pytest

from study.settings import spec
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial.phases import until_fit

ATTEMPT = 80
SOURCE = {
    "data": {"task": "flip_flop", "train_length": 3},
    "learner": {"family": "gru", "capacity": 8, "blocks": 1},
    "train": {"batch_size": 16, "warmup": 5, "fit_tolerance": 0.1, "max_steps": 3 * ATTEMPT},
    "eval": {"length": 5, "sequences": 32, "tolerance": 0.1},
    "seeds": 1,
}
# A learner of width 2 does not learn to copy.
HOPELESS = {"data.task": "copy", "learner.capacity": 2}


@pytest.fixture(autouse=True)
def short_attempts(monkeypatch):
    monkeypatch.setattr(spec, "ATTEMPT_STEPS", ATTEMPT)
    monkeypatch.setattr(until_fit, "CHECK_EVERY", 20)


def with_fixed_steps(steps):
    return SOURCE | {"train": {"batch_size": 16, "steps": steps}}


def trials(changes=None, seeds=(0,), source=SOURCE):
    (cell,) = read_study(source, changes or {}).cells
    return [Trial(cell.settings, seed) for seed in seeds]
