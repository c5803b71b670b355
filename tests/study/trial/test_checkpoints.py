"""A trial goes on from a checkpoint as if it had never stopped."""

import os
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from study.settings.spec import Spec
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial import Observer, retest, run_stack
from study.trial.phases import PHASES, phases_of
from study.trial.phases.descent import ROUND, Descent
from study.trial.user_code.python_state.changes import Changes
from tests.helpers import MODELS, SMALL, computed_by, on_tokens, trial

STEPS = 4 * ROUND + 5
LONG = {"train.steps": STEPS, "eval.sequences": 16}
RULES = {"data.task": "arithmetic", "learner.family": "rules", "learner.width": 8, "data.dim": ...}
CASES = {
    **{family: (family, {}) for family in MODELS},
    "adamw": ("rnn", {"train.optimizer": "adamw", "train.weight_decay": 0.1}),
    "noise and gap": ("ssm", {"data.label_noise": 0.2, "teacher.gap": 0.1}),
    "finite set": ("ssm", {"data.train_size": 40, "data.label_noise": 0.2}),
    "composition": ("deepset", {"data.split": "composition"}),
    "keep best": ("rnn", {"train.keep_best": True, "train.lr": 1, "train.schedule": "constant"}),
    "grid": ("rnn", {"teacher.weight_step": 0.25}),
    "state probe": ("rnn", {"train.hidden_weight": 1, "learner.capacity": 6}),
    "rules": (None, RULES),
    "tokens": on_tokens(changes={"learner.positions": "learned", "learner.blocks": 1})[::2],
}
OWN = """
import random, numpy, pytorch_lightning, torch
from torch import nn

class Net(nn.Module):
    def __init__(self, input_dim, output_dim):
        super().__init__()
        self.first, self.last = nn.Linear(input_dim, 6), nn.Linear(6, output_dim)
        self.dropout, self.norm = nn.Dropout(0.3), nn.BatchNorm1d(6)
        self.calls, self.generator = 0, torch.Generator().manual_seed(0)
        self.register_buffer("drift", torch.zeros(()), persistent=False)
        {}

    def fade(self, factor):
        self.noise = self.noise * factor
        return float(self.noise)

    def cached(self, make, x):
        if x.shape[1] > self.size:
            self.size, self.table = x.shape[1], make(x.shape[1])
        return self.table

    def forward(self, x):
        h = self.first(x)
        if self.training:
            self.calls += 1
            self.drift = self.drift + 0.01
            h = {}
        return self.last(h)
"""


class Keeper(Observer):
    checkpoint_seconds = 0

    def __init__(self, trials):
        self.ids = {made.training_id: made.id for made in trials}
        self.kept = {}  # by step, and then by trial id

    def saved(self, checkpoints):
        for checkpoint in checkpoints:
            self.kept.setdefault(checkpoint.step, {})[self.ids[checkpoint.training_id]] = checkpoint


def unbroken(trials):
    keeper = Keeper(trials)
    return run_stack(trials, observer=keeper), keeper.kept


def assert_identical(found, expected):
    assert [f.weights for f in found] == [f.weights for f in expected]
    assert [computed_by(f.record) for f in found] == [computed_by(f.record) for f in expected]


@pytest.fixture
def own(tmp_path, monkeypatch):
    def own(training="h", built=""):
        (tmp_path / "net.py").write_text(OWN.format(built, training))
        given = {"teacher.family": "ssm", "learner.family": f"{tmp_path}/net.py:Net"}
        study = read_study(SMALL | LONG | given)
        return [Trial(study.cells[0].settings, 0).with_attachments(study.context.attachments)]

    monkeypatch.setattr("os.environ", os.environ.copy())  # `seed_everything` writes to it.
    return own


@pytest.mark.parametrize("case", CASES)
def test_a_stack_ends_with_the_very_numbers_of_an_unbroken_one(case):
    family, changes = CASES[case]
    trials = [trial(family, seed, LONG | changes) for seed in (0, 1)]
    expected, kept = unbroken(trials)
    assert list(kept) == [20, 40, 60, 80]
    for step in (20, 60):  # before the tape is made, and after it
        assert_identical(run_stack(trials, kept[step]), expected)


def test_taking_checkpoints_changes_no_number():
    trials = [trial("rnn", 0, LONG)]
    assert_identical(unbroken(trials)[0], run_stack(trials))


@pytest.mark.parametrize(
    ("training", "built"),
    [
        ("self.dropout(h)", ""),
        ("self.dropout(h)", "pytorch_lightning.seed_everything(3, verbose=False)"),
        ("h * random.gauss(1, 0.1) * numpy.random.normal(1, 0.1)", "random.gauss(0, 1)"),
        ("h + torch.rand((), generator=self.generator)", ""),
        ("h / self.calls + self.drift", ""),
        ("h * self.rng.normal(1, 0.1)", "self.rng = numpy.random.default_rng(0)"),
        ("h * self.fade(0.9)", "self.noise = numpy.float32(1)"),
        ("h * self.fade(torch.tensor(0.9))", "self.noise = torch.ones(())"),
        ("h + self.cached(lambda n: torch.arange(n).view(-1, 1), x)", "self.size = 0"),
        ("self.norm(h.flatten(0, 1)).view_as(h)", "self.again = self.first"),
    ],
    ids=[
        "dropout",
        "reseeded",
        "other generators",
        "own generator",
        "counters",
        "numpy's generator",
        "numpy's number",
        "plain tensor",
        "cache",
        "norm and tie",
    ],
)
def test_a_users_model_ends_with_the_very_numbers_of_an_unbroken_one(own, training, built):
    trials = own(training, built)
    expected, kept = unbroken(trials)
    assert_identical(run_stack(trials, kept[60]), expected)


def test_a_tuning_candidate_keeps_its_rungs():
    trials = [replace(trial("rnn", 0, LONG), tuning=True, cutoffs=[1e9, 1e9, 0])]
    expected, kept = unbroken(trials)
    assert (len(expected[0].record.rungs), expected[0].record.pruned_at) == (3, 60)
    assert_identical(run_stack(trials, kept[40]), expected)


def test_only_the_steps_since_the_checkpoint_are_trained(monkeypatch):
    trials = [trial("ssm", 0, LONG)]
    kept, rounds, take = unbroken(trials)[1], [], Descent.round
    monkeypatch.setattr(Descent, "round", lambda self, n: rounds.append(n) or take(self, n))
    (finished,) = run_stack(trials, kept[60])
    assert (sum(rounds), finished.record.resumed_at) == (STEPS - 60, 60)


def test_the_time_before_a_checkpoint_counts():
    (made,) = trials = [trial("ssm", 0, LONG)]
    slow = replace(unbroken(trials)[1][60][made.id], seconds=1e6)
    assert run_stack(trials, {made.id: slow})[0].record.train_seconds > 1e6


def test_members_go_on_in_other_company_and_from_other_steps():
    """The first two share a seed, and only one of them has drawn label noise."""
    members = [(0, 0.3, 0.01), (0, 0, 0.003), (1, 0.1, 0.01), (2, 0, 0.01), (3, 0, 0.01)]
    common = LONG | {"train.optimizer": "adamw"}
    trials = [
        trial("rnn", s, common | {"data.label_noise": n, "train.lr": r}) for s, n, r in members
    ]
    expected, starts = {}, {}
    for stack, step in (([2, 0], 40), ([1], 40), ([3], 60), ([4], None)):
        finished, kept = unbroken([trials[i] for i in stack])
        expected |= {f.record.id: f.record for f in finished}
        starts |= kept.get(step, {})
    records = [finished.record for finished in run_stack(trials, starts)]
    assert [record.resumed_at for record in records] == [40, 40, 40, 60, None]
    for record in records:
        assert record.loss == pytest.approx(expected[record.id].loss, rel=1e-4)


def test_a_checkpoint_that_does_not_fit_is_ignored_with_a_warning():
    (made,), (other,) = trials, others = [trial("rnn", 0, LONG)], [trial("lstm", 0, LONG)]
    foreign = unbroken(others)[1][40][other.id]
    with pytest.warns(UserWarning, match="failed after resuming, and starts again"):
        found = run_stack(trials, {made.id: foreign})
    assert_identical(found, run_stack(trials))
    assert found[0].record.resumed_at is None


def test_a_trial_that_crashes_for_what_its_checkpoint_lacks_starts_again(own, monkeypatch):
    trials = own("h + self.cached(lambda n: [torch.ones(n, 1)], x)[0]", "self.size = 0")
    expected, kept = unbroken(trials)
    monkeypatch.setattr(Changes, "load", lambda self, text: setattr(self.module, "size", 9))
    with pytest.warns(UserWarning, match="failed after resuming, and starts again: AttributeError"):
        assert_identical(run_stack(trials, kept[40]), expected)


def test_a_state_that_cannot_be_saved_costs_the_trial_only_its_checkpoints(own):
    trials = own("h / next(self.counter)", "self.counter = (n + 1 for n in range(10**6))")
    with pytest.warns(UserWarning, match="cannot save checkpoints") as warnings:
        found, kept = unbroken(trials)
    assert (len(warnings), kept) == (1, {})
    assert_identical(found, run_stack(trials))


class Finer(Descent):
    precision = torch.float64

    @staticmethod
    def applies_to(spec):
        return spec.train.optimizer == "adamw"


@pytest.fixture
def two_phases(monkeypatch):
    monkeypatch.setattr("study.trial.phases.PHASES", [*PHASES, Finer])
    return [trial("ssm", seed, LONG | {"train.optimizer": "adamw"}) for seed in (0, 1)]


def test_a_new_phase_runs_only_where_it_says_that_it_applies(two_phases):
    assert phases_of(Spec.of(two_phases[0])) == [Descent, Finer]
    assert phases_of(Spec.of(trial(changes={"train.optimizer": "soap"}))) == [Descent]


def test_a_second_phase_goes_on_from_the_first_in_its_own_precision(two_phases):
    record, weights = finished = run_stack(two_phases)[0]
    assert record.steps == [20, 40, 60, 80, 85, 105, 125, 145, 165, 170]
    assert record.loss[5] < record.loss[0] / 2
    assert {x.dtype for x in safetensors.torch.load(weights).values()} == {torch.float64}
    assert retest(two_phases[0], finished).scores == record.measurements.scores


@pytest.mark.parametrize("step", [60, STEPS + 60])
def test_a_trial_goes_on_from_a_checkpoint_of_either_phase(two_phases, step):
    expected, kept = unbroken(two_phases)
    assert_identical(run_stack(two_phases, kept[step]), expected)
