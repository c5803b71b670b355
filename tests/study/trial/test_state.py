"""A member that stops ends as it would alone, and leaves the rest of its stack as they were."""

from dataclasses import replace

import pytest
import torch

from study.trial import run_stack
from study.trial.phases import descent
from study.trial.phases.callbacks import Callback
from study.trial.saved_weights import save_weights
from study.trial.state import Stop
from tests.helpers import trial
from tests.study.trial.test_checkpoints import assert_identical, unbroken

SHORT = {"train.steps": 15, "eval.sequences": 16}
CASES = {
    "plain": {},
    "keep best": {"train.keep_best": True, "train.lr": 0.5},
    "grid": {"teacher.weight_step": 0.25, "train.keep_best": True},
    "finish": {"train.recipe": "exact", "train.finish_steps": 2, "train.restarts": 0},
}


class StopSeed1(Callback):
    def after_round(self, done):
        if self.state.history.step == 9:
            self.state.history.stop(torch.tensor(self.state.seeds) == 1, Stop.PRUNED)


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(descent, "ROUND", 3)


def add_callback(monkeypatch, kind):
    usual = descent.callbacks_for
    monkeypatch.setattr(descent, "callbacks_for", lambda s: {kind.__name__: kind(s)} | usual(s))


@pytest.mark.parametrize("case", CASES)
def test_a_member_that_stops_ends_as_alone_and_changes_no_other(case, monkeypatch):
    trials = [trial("rnn", seed, SHORT | CASES[case]) for seed in (0, 1)]
    undisturbed = run_stack(trials[:1])
    add_callback(monkeypatch, StopSeed1)
    going, stopped = run_stack(trials)
    assert (stopped.record.steps, stopped.record.pruned_at) == ([3, 6, 9], 9)
    assert_identical([going, stopped], undisturbed + run_stack(trials[1:]))


def test_a_member_keeps_the_weights_of_the_step_at_which_it_stopped(monkeypatch):
    by_step = {}

    class Watching(StopSeed1):
        def after_round(self, done):
            by_step[self.state.history.step] = save_weights(self.state, 1)
            super().after_round(done)

    add_callback(monkeypatch, Watching)
    _, stopped = run_stack([trial("rnn", seed, SHORT) for seed in (0, 1)])
    assert by_step[6] != by_step[9] == by_step[15] == stopped.weights


@pytest.mark.parametrize("step", [6, 9, 12])
def test_a_stop_lasts_through_checkpoints_in_any_company(step, monkeypatch):
    add_callback(monkeypatch, StopSeed1)
    trials = [trial("rnn", seed, SHORT | CASES["keep best"]) for seed in (0, 1)]
    expected, kept = unbroken(trials)
    assert_identical(run_stack(trials[::-1], kept[step]), expected[::-1])
    assert_identical(run_stack(trials[1:], kept[step]), expected[1:])


def test_a_member_that_diverges_beside_another_has_the_record_that_it_would_have_alone():
    common = SHORT | {"train.optimizer": "adamw"}
    trials = [trial("ssm", 0, common | {"train.lr": lr}) for lr in (0.01, 1e30)]
    trials = [replace(made, tuning=True) for made in trials]
    together = run_stack(trials)
    assert (together[1].record.diverged, together[1].record.steps) == (True, [3])
    assert_identical(together, [run_stack([made])[0] for made in trials])


def test_a_scalar_of_training_reaches_the_record_through_a_later_phases_checkpoint(monkeypatch):
    class NoteSeeds(Callback):
        def after_training(self):
            self.state.history.scalars["noted"] = torch.tensor(self.state.seeds) + 7

    add_callback(monkeypatch, NoteSeeds)
    trials = [trial("rnn", seed, SHORT | CASES["finish"]) for seed in (0, 1)]
    expected, kept = unbroken(trials)
    last = kept[max(kept)]
    assert {checkpoint.phase for checkpoint in last.values()} == {1}
    assert [finished.record.scalars for finished in expected] == [{"noted": 7}, {"noted": 8}]
    assert_identical(run_stack(trials, last), expected)
