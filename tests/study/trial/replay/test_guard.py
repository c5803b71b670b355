"""A step that changes in training is recorded again, and gives the numbers of plain steps."""

from dataclasses import replace
from functools import partial

import pytest
import torch

from data import Task
from data.teacher import TeacherTask
from study.trial import run_stack
from study.trial.phases.descent import Descent
from study.trial.replay.guard import PACKAGES, Guard, run_traced
from study.trial.replay.tape import Tape
from tests.helpers import MODELS, trial
from tests.study.trial.test_checkpoints import assert_identical, unbroken

SCALE = 1.0
SHORT = {"train.steps": 15, "train.batch_size": 24, "eval.sequences": 16}


class Scaled(TeacherTask):
    """Its loss reads a class attribute, a tensor and a global variable."""

    factor = 1.0

    def __init__(self, **parts):
        super().__init__(**parts)
        self.shift = torch.zeros(())

    def loss(self, y, batch):
        return super().loss(y + self.shift, batch) * self.factor * SCALE


CHANGES = {
    "length": lambda d: setattr(d.training_data, "length", 2),
    "batch size": lambda d: setattr(d, "train", replace(d.train, batch_size=8)),
    "number of the task": lambda d: setattr(d.state.task, "factor", 3.0),
    "global variable": lambda d: globals().update(SCALE=3.0),
    "swapped tensor": lambda d: setattr(d.state.task, "shift", torch.ones(())),
    "swapped memory": lambda d: setattr(d.state.task.shift, "data", torch.ones(())),
    "frozen weight": lambda d: next(d.state.learner.parameters()).requires_grad_(False),
    "optimizer": lambda d: setattr(d.optimizer, "train", replace(d.train, clip_norm=0.01)),
}


@pytest.fixture(autouse=True)
def watch_this_file(monkeypatch):
    monkeypatch.setattr("study.trial.replay.guard.PACKAGES", (*PACKAGES, __name__.split(".")[0]))


@pytest.fixture
def changed_at_step_9(monkeypatch):
    """Return the trials of a stack whose descent undergoes a change, as under a curriculum."""
    monkeypatch.setattr("study.trial.phases.descent.ROUND", 3)
    monkeypatch.setattr("data.teacher.TeacherTask", Scaled)
    monkeypatch.setitem(globals(), "SCALE", 1.0)
    take, changed = Descent.round, set()

    def trials(change):
        def changing(self, steps):
            if self.optimizer.steps_taken == 0:
                globals().update(SCALE=1.0)
            if self.optimizer.steps_taken >= 9 and self not in changed:
                changed.add(self)
                change(self)
            return take(self, steps)

        monkeypatch.setattr(Descent, "round", changing)
        return [trial("rnn", seed, SHORT) for seed in (0, 1)]

    return trials


@pytest.fixture
def played(monkeypatch):
    """The tapes that were played. They use the kernels of plain steps, and so round alike."""
    tapes, play = set(), Tape.play
    monkeypatch.setattr(Tape, "play", lambda tape: tapes.add(tape) or play(tape))
    return tapes


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_step_is_recorded_again_and_gives_the_numbers_of_plain_steps(
    change, changed_at_step_9, played, monkeypatch
):
    trials = changed_at_step_9(CHANGES[change])
    found = run_stack(trials)
    monkeypatch.setattr(Task, "replayable", False)
    assert_identical(found, run_stack(trials))
    assert len(played) == 2


def test_a_step_is_not_recorded_again_for_a_number_that_is_set_to_its_value(
    changed_at_step_9, played
):
    run_stack(changed_at_step_9(lambda d: globals().update(SCALE=float("1"))))
    assert len(played) == 1


@pytest.mark.parametrize("family", MODELS)
def test_callbacks_do_not_make_a_family_record_again(family, played, monkeypatch):
    monkeypatch.setattr("study.trial.phases.descent.ROUND", 3)
    run_stack([replace(trial(family, 0, SHORT | {"train.keep_best": True}), tuning=True)])
    assert len(played) == 1


def test_a_change_within_a_round_fails_the_trial(changed_at_step_9, monkeypatch):
    def step(self, replaying, usual=Descent.step):
        if self.optimizer.steps_taken == 10:
            CHANGES["length"](self)
        usual(self, replaying)

    monkeypatch.setattr(Descent, "step", step)
    with pytest.raises(RuntimeError, match="changed within a round"):
        run_stack(changed_at_step_9(lambda descent: None))


def test_a_trial_resumes_exactly_on_either_side_of_a_change(changed_at_step_9):
    trials = changed_at_step_9(CHANGES["length"])
    expected, kept = unbroken(trials)
    for step in (6, 9, 12):
        assert_identical(run_stack(trials, kept[step]), expected)


def test_a_step_that_reads_the_count_of_steps_warns_and_runs_without_a_tape(
    changed_at_step_9, monkeypatch
):
    def objective(self, batch, usual=Descent.objective):
        return [x * (1 + (self.optimizer.steps_taken > 10)) for x in usual(self, batch)]

    trials = changed_at_step_9(lambda descent: None)
    monkeypatch.setattr(Descent, "objective", objective)
    with pytest.warns(UserWarning, match="reads a value that changes at every step"):
        found = run_stack(trials)
    monkeypatch.setattr(Task, "replayable", False)
    assert_identical(found, run_stack(trials))


@pytest.mark.parametrize(
    "change",
    [
        lambda lengths, options: lengths.append(3),
        lambda lengths, options: lengths.reverse(),
        lambda lengths, options: options.update(gain=2),
    ],
    ids=["longer list", "other items", "dictionary"],
)
def test_containers_are_watched_through_closures_and_partials(change):
    lengths, options = [1, 2], {"gain": 1}
    step = partial(lambda given: lengths[-1] * given["gain"], options)
    guard = Guard(step, run_traced(step))
    assert not guard.has_changed()
    change(lengths, options)
    assert guard.has_changed()
