"""A learner trains until it fits, and nothing but training-length data decides how."""

from dataclasses import replace

import numpy as np
import pytest

from models.user_model.adapter import BrokenRule
from study.results.by_trial.tables import trial_row
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.store.starts import Checkpoint
from study.support.errors import StudyError
from study.trial import Observer, run_stack
from study.trial.phases.descent import Descent
from study.trial.rehearsal.reproduction import computes_the_same, trains_the_same
from study.trial.snapshots import evenly_spaced, with_snapshot
from tests.helpers import checked_trials, trial
from tests.study.trial.test_checkpoints import assert_identical
from tests.study.until_fit import (  # noqa: F401
    ATTEMPT,
    HOPELESS,
    SOURCE,
    short_attempts,
    trials,
    with_fixed_steps,
)


def row_of(made, finished):
    return trial_row("map", made.settings, made.seed, finished.record)


class Latest(Observer):
    """Keeps what a folder would hold after each save, through the format of the files."""

    checkpoint_seconds = 0

    def __init__(self, made):
        self.ids, self.folders = {x.training_id: x.id for x in made}, [{}]

    def saved(self, checkpoints):
        new = {self.ids[x.training_id]: Checkpoint.parse(x.dump()) for x in checkpoints}
        self.folders.append(self.folders[-1] | new)


def with_rates(*rates, changes=None):
    return [trials({"train.lr": lr} | (changes or {}), [i])[0] for i, lr in enumerate(rates)]


def test_a_learner_that_fits_stops_before_its_budget():
    (made,) = trials({"train.lr": 0.02, "train.max_steps": 10_000})
    row = row_of(made, *run_stack([made]))
    assert row["steps_taken"] == row["steps_to_fit"] <= 3 * ATTEMPT
    assert row["fit_nmse"] <= 0.1 and row["remedy"] in ("none", "more_steps")


def test_a_learner_that_never_fits_takes_its_budget_and_is_unlearned():
    (made,) = trials(HOPELESS | {"train.max_steps": 2 * ATTEMPT + 7})
    (finished,) = run_stack([made])
    row, record = row_of(made, finished), finished.record
    assert (row["verdict"], row["cause"], row["steps_to_fit"]) == ("underfit", "unlearned", np.inf)
    assert [log.ending for log in record.attempt_logs] == ["unfitted", "unfitted", "cut"]
    assert row["steps_taken"] == record.steps[-1] == 2 * ATTEMPT + 7 and "remedy" not in row


def test_the_rate_is_held_and_then_falls_to_nothing(monkeypatch):
    rates, take = [], Descent.round
    monkeypatch.setattr("study.settings.spec.ATTEMPT_STEPS", 160)

    def noting(self, steps):
        goes_on = take(self, steps)
        rates.append(float(self.optimizer.lr[0] * self.optimizer.rate))
        return goes_on

    monkeypatch.setattr(Descent, "round", noting)
    run_stack(trials(HOPELESS | {"train.max_steps": 160, "train.lr": 0.01}))
    assert rates == pytest.approx([0.01] * 7 + [0.005])


def test_another_test_changes_neither_steps_nor_remedies_nor_weights():
    shared = HOPELESS | {"train.lr": 1e-5, "train.max_steps": 5 * ATTEMPT}
    (first,), (second,) = (
        trials(shared | test) for test in ({}, {"eval": {"length": 9, "sequences": 48}})
    )
    second = replace(second, settings=second.settings | {"eval.region": "corners"})
    a, b = (run_stack([made])[0] for made in (first, second))
    assert len({log.remedy for log in a.record.attempt_logs}) == 5
    assert (a.record.attempt_logs, a.weights) == (b.record.attempt_logs, b.weights)
    assert a.record.measurements.test_at != b.record.measurements.test_at


def test_another_region_changes_no_fit_of_an_automaton():
    shared = {"data.task": "even_pairs", "train.lr": 0.05}
    (first,), (second,) = trials(shared), trials(shared | {"eval.length": 30, "eval.snapshots": 3})
    second = replace(second, settings=second.settings | {"eval.region": "corners"})
    a, b = (run_stack([made])[0] for made in (first, second))
    assert a.record.steps_to_fit
    assert (a.record.attempt_logs, a.weights) == (b.record.attempt_logs, b.weights)


def test_members_stop_one_by_one_and_each_ends_as_it_would_alone(monkeypatch):
    made, sizes, take = with_rates(0.05, 0.01, 1e-5), [], Descent.round
    alone = [run_stack([x])[0] for x in made]
    monkeypatch.setattr(Descent, "round", lambda x, n: sizes.append(n * x.state.size) or take(x, n))
    assert_identical(run_stack(made), alone)
    steps = [x.record.steps_taken for x in alone]
    assert min(steps) < ATTEMPT < max(steps) and sum(sizes) == sum(steps)


def test_a_stack_killed_at_any_time_ends_with_the_numbers_of_an_unbroken_one():
    made = with_rates(0.05, 1e-5, changes={"eval.snapshots": 3})
    expected = run_stack(made, observer=(keeper := Latest(made)))
    attempts = [folder[made[1].id].attempt for folder in keeper.folders[1:]]
    for attempt in (1, 2):
        folder = keeper.folders[1 + attempts.index(attempt)]
        assert folder[made[1].id].state and not folder[made[0].id].state
        assert_identical(run_stack(made, folder), expected)


def test_a_curriculum_goes_on_from_a_checkpoint_at_the_length_that_it_had(monkeypatch):
    lengths, take = [], Descent.round

    def noting(self, steps):
        goes_on = take(self, steps)
        lengths.append(self.training_data.length)
        return goes_on

    monkeypatch.setattr(Descent, "round", noting)
    monkeypatch.setattr("study.settings.spec.ATTEMPT_STEPS", 160)
    longer = {"data.train_length": 9, "eval.length": 10, "train.max_steps": 100}
    made = trials(HOPELESS | longer | {"train.curriculum": True})
    expected = run_stack(made, observer=(keeper := Latest(made)))
    assert lengths == [2, 3, 5, 7, 9]
    assert row_of(made[0], expected[0])["curriculum_steps"] == 80
    assert_identical(run_stack(made, keeper.folders[2]), expected)


def test_a_curriculum_also_serves_a_whole_number_of_steps():
    made = [trials({"train.curriculum": x}, source=with_fixed_steps(40))[0] for x in (True, False)]
    rows = [row_of(x, *run_stack([x])) for x in made]
    assert [row.get("curriculum_steps") for row in rows] == [20, None]
    assert rows[0]["steps_taken"] == 40 and "steps_to_fit" not in rows[0]


def test_a_learner_that_diverges_is_drawn_again_at_a_lower_rate():
    (made,) = trials({"train.lr": 1e30, "train.max_steps": 60})
    (finished,) = run_stack([made])
    assert [log.rate for log in finished.record.attempt_logs] == pytest.approx([1, 1 / 3, 1 / 9])
    assert row_of(made, finished)["verdict"] == "diverged"


def test_overtraining_goes_on_from_the_same_fit_for_a_multiple_of_its_steps():
    once, more = (run_stack(trials({"train.lr": 0.05, "train.overtrain": x}))[0] for x in (1, 2.5))
    assert more.record.steps_to_fit == once.record.steps_taken == more.record.steps_taken / 2.5
    assert more.weights != once.weights


def test_a_snapshot_is_the_test_of_a_learner_that_stopped_at_that_step():
    fixed = {"train.schedule": "constant", "train.steps": 60}
    (finished,) = run_stack([trial(changes=fixed | {"eval.snapshots": 3})])
    assert [snapshot.step for snapshot in finished.record.snapshots] == [20, 40]
    (shorter,) = run_stack([trial(changes=fixed | {"train.steps": 40})])
    found, expected = finished.record.snapshots[1].measurements, shorter.record.measurements
    np.testing.assert_array_equal(found.test["error"], expected.test["error"])


@pytest.mark.parametrize(("count", "end"), [(2, 1000), (5, 2000), (8, 16_000), (50, 100)])
def test_few_weights_are_kept_and_the_snapshots_are_about_even(count, end):
    saved = ()
    for step in range(20, end, 20):
        saved = with_snapshot(saved, step, count, bytes)
        assert len(saved) <= 2 * count + 1
    steps = [0, *(step for step, _ in evenly_spaced(saved, end, count)), end]
    assert len(steps) - 1 == min(count, end // 20)
    assert 0 < min(np.diff(steps)) <= max(np.diff(steps)) <= max(20, 2 * end / count)


def test_the_check_of_stored_trials_accepts_one_with_several_attempts():
    (made,) = trials(HOPELESS | {"train.max_steps": 2 * ATTEMPT})
    (finished,) = run_stack([made])
    assert computes_the_same(made, finished) and trains_the_same(made, finished)


OWN = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, input_dim, output_dim):
        super().__init__()
        self.table, self.head = nn.Embedding(input_dim, 2), nn.Linear(2, output_dim)
        self.register_buffer("fixed", torch.randn(2), persistent=False)
        self.calls = 0

    def forward(self, x):
        self.calls += self.training
        return self.head(nn.functional.dropout(self.table(x), 0.1, self.training) * self.fixed)
"""


def test_a_model_of_the_users_trains_on_with_its_draw_and_its_counters(tmp_path):
    (tmp_path / "net.py").write_text(OWN)
    source = SOURCE | {"learner": {"family": f"{tmp_path}/net.py:Net"}}
    given = {"data.task": "copy", "train.max_steps": 2 * ATTEMPT, "eval.snapshots": 2}
    made = checked_trials(read_study(source, given))
    (finished,) = expected = run_stack(made, observer=(keeper := Latest(made)))
    assert finished.record.kept_attempt == 1 and computes_the_same(made[0], finished)
    assert f"{2 * ATTEMPT}".encode() in finished.weights[:2000]
    assert_identical(run_stack(made, keeper.folders[-1]), expected)


@pytest.mark.parametrize("source", [SOURCE, with_fixed_steps(40) | {"eval.snapshots": 2}])
def test_a_model_whose_state_cannot_be_saved_is_refused_where_that_would_lose_it(tmp_path, source):
    counted = OWN.replace("self.calls = 0", "self.calls = iter(range(9999))")
    counted = counted.replace("self.calls += self.training", "self.training and next(self.calls)")
    (tmp_path / "net.py").write_text(counted)
    study = read_study(
        source | {"learner": {"family": f"{tmp_path}/net.py:Net"}}, {"data.task": "copy"}
    )
    with pytest.raises(StudyError, match="calls, which cannot be saved"):
        checked_trials(study)
    (cell,) = study.cells
    with pytest.raises(BrokenRule, match="calls, which cannot be saved"):
        run_stack([Trial(cell.settings, 0).with_attachments(study.context.attachments)])


def test_a_finite_training_set_is_the_same_in_every_attempt(monkeypatch):
    sets, build = [], Descent.__init__
    monkeypatch.setattr(Descent, "__init__", lambda x, *a: build(x, *a) or sets.append(x))
    run_stack(trials(HOPELESS | {"data.train_size": 20, "train.max_steps": ATTEMPT + 20}))
    first, second = (x.training_data.all.tokens for x in sets)
    assert first.equal(second)
