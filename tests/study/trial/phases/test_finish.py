"""The exact recipe: what it reaches, what it may see, and its restarts."""

from dataclasses import replace

import pytest
import torch

from data import Streams
from data.teacher import TeacherTask
from study import StudyError
from study.results.by_trial.tables import trial_row
from study.results.results import Results
from study.settings.study_file.study import read_study
from study.store.starts import Checkpoint
from study.trial import Observer, retest, run_stack
from tests.helpers import SMALL, built, checked_trials, computed_by, made_up_study, trial

EXACT = {"train.recipe": "exact", "train.steps": 400, "train.batch_size": 64}
# Too short a descent for some seeds, which stall and restart.
HASTY = EXACT | {"train.steps": 100, "train.finish_steps": 12, "eval.sequences": 16}
LINEAR = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, input_dim, output_dim):
        super().__init__()
        self.first, self.last = nn.Linear(input_dim, output_dim), nn.Dropout(0.1)

    def forward(self, x):
        return self.last(self.first({}).cumsum(1))
"""


def stack_of(family, changes, seeds=3):
    return [trial(family, seed, changes) for seed in range(seeds)]


def rows(family, changes, seeds=3):
    records = [finished.record for finished in run_stack(stack_of(family, changes, seeds))]
    return [trial_row("map", record.settings, record.seed, record) for record in records]


@pytest.mark.parametrize("family", ["ssm", "rnn"])
@pytest.mark.parametrize("spare", [1, 2, 8])
def test_spare_units_can_hide_a_difference_up_to_their_number_plus_one(family, spare):
    """The spare units form a delay line, which leaves the teacher's state and comes back to it."""
    task, learner = built(family, 0, {"learner.state_dim": 4 + spare})
    weights = {name: torch.zeros_like(x) for name, x in learner.state_dict().items()}
    for name, x in task.f.state_dict().items():
        weights[name][tuple(map(slice, x.shape))] = x
    line = [0, *range(4, 4 + spare), 0]
    weights["mixers.0.Lambda.weight"][0, line[1:], line[:-1]] = 1
    learner.load_state_dict(weights)
    x = torch.rand(1, 3, spare + 2, 8, generator=torch.Generator().manual_seed(0))
    errors = (learner(x).y - task.f(x).y).abs().amax((0, 1, 3))
    assert errors[:-1].max() < 1e-5 < 0.01 < errors[-1]


@pytest.mark.parametrize(
    ("training", "test"),
    [
        ({}, {"eval.length": 30, "eval.sequences": 32, "eval.tolerance": 0.5}),
        ({"data.split": "composition"}, {"eval.region": "corners"}),
    ],
)
def test_changing_only_the_test_changes_no_trained_weight(training, test):
    first, second = (run_stack(stack_of("rnn", HASTY | training | x)) for x in ({}, test))
    assert max(finished.record.attempts for finished in first) > 1
    assert [finished.weights for finished in first] == [finished.weights for finished in second]
    assert computed_by(first[0].record) != computed_by(second[0].record)


@pytest.mark.parametrize("data", [{"data.train_size": 40}, {"data.label_noise": 0.3}])
def test_a_finite_or_noisy_feed_is_all_that_it_learns_from(monkeypatch, data):
    """Clean labels, outside the first 40 training sequences of a finite set, are poisoned."""
    trials, sample = stack_of("ssm", HASTY | data, 1), TeacherTask.sample
    (expected,) = run_stack(trials)
    init = Streams.__init__

    def named(self, seeds, purpose, *args, **kwargs):
        init(self, seeds, purpose, *args, **kwargs)
        self.purpose = purpose

    def poisoned(self, streams, *args, **kwargs):
        batch = sample(self, streams, *args, **kwargs)
        if "data.train_size" in data and streams.purpose == "training":
            batch.labels[..., 40:] += 1
        elif not ("data.label_noise" in data and streams.purpose.startswith(("training", "probe"))):
            batch.labels.add_(1)
        return batch

    monkeypatch.setattr(Streams, "__init__", named)
    monkeypatch.setattr(TeacherTask, "sample", poisoned)
    (found,) = run_stack(trials)
    assert found.weights == expected.weights
    assert found.record.validation_nmse > 0.5 > expected.record.validation_nmse


@pytest.mark.parametrize(
    "changes", [{"learner.capacity": 2}, {"teacher.gap": 0.01}, {"data.label_noise": 0.1}, {}]
)
def test_it_never_ends_worse_than_its_first_phase(changes):
    alone, whole = (rows("rnn", EXACT | changes | x) for x in ({"train.finish_steps": 0}, {}))
    for before, after in zip(alone, whole, strict=True):
        assert after["fit_nmse"] <= before["fit_nmse"] * (1 + 1e-4)  # float32's rounding


def test_it_gives_up_early_where_no_exact_fit_is_near():
    (finished,) = run_stack(stack_of("ssm", EXACT | {"learner.capacity": 1}, 1))
    assert (finished.record.attempts, len(finished.record.finish.errors)) == (2, 3)


def test_a_restart_never_loses_the_best_attempt():
    once, often = (run_stack(stack_of("rnn", HASTY | {"train.restarts": n})) for n in (0, 3))
    for first, best in zip(once, often, strict=True):
        assert best.record.finish.errors[-1] <= first.record.finish.errors[-1]
        assert (best.weights == first.weights) == (best.record.kept_attempt == 0)
    assert any(best.record.kept_attempt for best in often)


def test_a_restarted_learner_is_tested_again_with_the_same_numbers():
    trials = stack_of("rnn", HASTY)
    for made, finished in zip(trials, run_stack(trials), strict=True):
        assert retest(made, finished).scores == finished.record.measurements.scores


def test_a_diverged_member_does_not_stop_its_neighbour():
    wild = EXACT | {"train.optimizer": "adamw", "train.lr": 1e30}
    trials = [trial("ssm", 0, wild), trial("ssm", 1, wild | {"train.lr": 0.02})]
    lost, sound = (finished.record for finished in run_stack(trials))
    assert (lost.diverged, lost.attempts, sound.diverged) == (True, 1, False)


def test_a_tuning_candidate_has_one_start():
    trials = [replace(made, tuning=True) for made in stack_of("rnn", HASTY)]
    assert {finished.record.attempts for finished in run_stack(trials)} == {1}


class Keeper(Observer):
    checkpoint_seconds = 0

    def __init__(self):
        self.kept = []

    def saved(self, checkpoints):
        self.kept.append([Checkpoint.parse(checkpoint.dump()) for checkpoint in checkpoints])


def test_a_trial_goes_on_from_any_phase_of_any_attempt_with_the_very_same_numbers():
    trials, keeper = (
        stack_of("rnn", HASTY | {"learner.capacity": 3, "train.restarts": 1}, 2),
        Keeper(),
    )
    expected = run_stack(trials, observer=keeper)
    by_stage = {}
    for checkpoints in keeper.kept:
        by_stage.setdefault((checkpoints[0].attempt, checkpoints[0].phase), []).append(checkpoints)
    assert list(by_stage) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    for checkpoints in (saved[i] for saved in by_stage.values() for i in (0, -2)):
        found = run_stack(trials, {t.id: c for t, c in zip(trials, checkpoints, strict=True)})
        assert [f.record.resumed_at for f in found] == [checkpoints[0].step] * 2
        assert [f.weights for f in found] == [f.weights for f in expected]
        assert [computed_by(f.record) for f in found] == [computed_by(f.record) for f in expected]


def test_past_the_limit_the_finish_is_skipped_and_nothing_restarts(tmp_path):
    (finished,) = run_stack(stack_of("ssm", HASTY | {"learner.capacity": 56, "train.steps": 5}, 1))
    record = finished.record
    assert record.parameters > 6000
    assert (record.finish.ending, record.attempts) == ("skipped", 1)
    folder = made_up_study(
        tmp_path, EXACT | {"teacher.family": "ssm", "seeds": 1}, lambda *_: None
    ).folder
    (trial_id,) = folder.manifest().entries[0].ids
    folder.write_record(record.model_copy(update={"id": trial_id}), b"")
    assert "skipped for 1 of the learners, as they have over 6,000" in Results(folder).caveats[0]


def test_a_learner_on_a_grid_gets_no_finish_and_the_results_say_so(tmp_path):
    source = EXACT | {"teacher.family": "ssm", "teacher.weight_step": 0.5}
    results = made_up_study(tmp_path, source, lambda *_: "underfit")
    assert set(results.table["train.finish_steps"]) == {0}
    assert "skipped for 3 of the learners, as it would take their weights off" in results.caveats[0]


@pytest.fixture
def own(tmp_path):
    def own(tokens):
        (tmp_path / "net.py").write_text(LINEAR.format(tokens))
        given = {key: x for key, x in SMALL.items() if not key.startswith("teacher.")} | EXACT
        given |= {"data.task": "running_sum", "learner.family": f"{tmp_path}/net.py:Net"}
        return checked_trials(read_study(given))[0]

    return own


def test_a_users_model_is_finished_too(own):
    record = run_stack([own("x")])[0].record
    assert trial_row("map", record.settings, 0, record)["extrapolation_nmse"] < 1e-24


def test_a_users_model_that_needs_float32_is_refused_with_the_cause(own):
    with pytest.raises(StudyError, match=r"learner\.family: .* needs it to run in float64"):
        own("x @ torch.eye(3)")


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        (None, {"data.task": "parity", "learner.family": "rnn", "data.dim": ...}, "squared-error"),
        ("ssm", {"teacher.weight_step": 0.5, "train.finish_steps": 9}, "off the grid"),
    ],
)
def test_a_trial_that_the_finish_cannot_serve_is_refused(family, changes, message):
    with pytest.raises(StudyError, match=rf"train\.(recipe|finish_steps): .*{message}"):
        trial(family, 0, EXACT | changes)
