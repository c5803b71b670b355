"""Stored trials are reused only if today's code computes the same."""

import shlex

import pytest
import torch

import study
from data import meters
from models.backbones import backbone
from models.mixers import rnn
from study.cli.dry_run import preview
from study.outputs.update import write_tables
from study.preflight import code_check, process
from study.settings.study_file.study import read_study
from study.support import versions
from study.support.display import Display
from study.support.errors import StudyError
from study.trial import stored_learner
from study.trial.phases import optimizers
from study.trial.rehearsal.server import REQUESTS
from tests.helpers import on_tokens
from tests.study.in_process import SOURCE

TWO = {"seeds": 2}


@pytest.fixture
def checks(monkeypatch):
    """Gives the code another digest, and the list of the trials that were then tried again."""
    tried = []

    def ask(self, work, trial, *more, timed=True):
        if work == "computes_the_same":
            tried.append(trial.id)
        if isinstance(answer := REQUESTS[work](trial, *more), str):
            raise process.PreflightError(answer)
        return answer

    def edited():
        monkeypatch.setitem(versions.versions(), "code", "edited")
        for module in (code_check, stored_learner):
            monkeypatch.setattr(module, "code_digest", lambda: "edited")
        return tried

    monkeypatch.setattr(process._Process, "ask", ask)
    return edited


def scale_the_state(patch, factor=1.1):
    forward = rnn.Recurrent.forward
    patch.setattr(rnn.Recurrent, "forward", lambda self, x: factor * forward(self, x))


def change_late_positions(patch):
    forward = rnn.Recurrent.forward
    late = lambda x: 1 + (torch.arange(x.shape[2]) > 10).view(-1, 1)  # noqa: E731
    patch.setattr(rnn.Recurrent, "forward", lambda self, x: late(x) * forward(self, x))


def start_elsewhere(patch):
    def draw_as_learner(self, generator, probe):
        self.draw_as_teacher(generator, probe)

    patch.setattr(backbone.Backbone, "draw_as_learner", draw_as_learner, raising=False)


def anneal_later(patch):
    patch.setitem(optimizers._DECAYS, "linear", lambda done: min(1.0, 4 * (1 - done)))


def forget_momentum_late(patch):
    prepare = optimizers.Soap.prepare

    def edited(self):
        self.m.mul_(self.steps_taken != 60)
        prepare(self)

    patch.setattr(optimizers.Soap, "prepare", edited)


def score_otherwise(patch):
    curves = meters.SquaredError.curves
    halved = lambda self: curves(self) | {"error": curves(self)["error"] / 2}  # noqa: E731
    patch.setattr(meters.SquaredError, "curves", halved)


@pytest.mark.parametrize(
    "edit",
    [
        scale_the_state,
        change_late_positions,
        start_elsewhere,
        anneal_later,
        forget_momentum_late,
        score_otherwise,
    ],
)
def test_an_edit_that_changes_the_numbers_trains_again(run, checks, monkeypatch, capsys, edit):
    old = {x: x.read_bytes() for x in run(TWO).path.glob("records/*")}
    edit(monkeypatch)
    checks()
    results = run({"seeds": 3})
    assert set(results.table.code) == {"edited"} and len(results.table) == 3
    assert "other numbers than those of 2 stored trials" in capsys.readouterr().err
    assert {x.read_bytes() for x in results.path.glob("outdated/*")} == set(old.values())


@pytest.mark.parametrize("factor", [1, 1 + 2e-7], ids=["a comment", "other rounding"])
def test_an_edit_that_keeps_the_numbers_trains_nothing(run, checks, monkeypatch, factor):
    first = run(TWO)
    scale_the_state(monkeypatch, factor)
    tried = checks()
    assert run(TWO).records.checksums == first.records.checksums and len(tried) == 1
    assert list(run({"seeds": 3}).table.code) == [versions.code_digest()] * 2 + ["edited"]
    assert len(tried) == 1


def test_rounding_that_leaves_the_first_loss_as_it_was_trains_nothing(run, checks, monkeypatch):
    first, conclude = run(TWO), optimizers.Soap.conclude

    def rounds_otherwise(self):  # only after the last loss of the first round
        self.weights.mul_(1 + 2e-7 * (self.steps_taken == 19))
        conclude(self)

    monkeypatch.setattr(optimizers.Soap, "conclude", rounds_otherwise)
    checks()
    assert run(TWO).records.checksums == first.records.checksums


def test_only_the_kinds_that_an_edit_touches_train_again(run, checks, monkeypatch):
    grid = {"teacher.family": ["rnn", "ssm"], "train.lr": [0.01, 0.02]}
    run(grid)
    scale_the_state(monkeypatch)
    tried = checks()
    table = run(grid).table
    assert (table.code == "edited").equals(table["teacher.family"] == "rnn") and len(tried) == 2


@pytest.mark.parametrize("changes", [{"name": "other"}, {"eval.length": 20}])
def test_an_outdated_learner_serves_no_other_study_or_test(run, checks, monkeypatch, changes):
    run()
    scale_the_state(monkeypatch)
    checks()
    (record,) = run(changes).records.values()
    assert (record.code, record.copied_from, record.weights_from) == ("edited", None, None)


def test_an_edit_that_touches_only_some_sizes_is_noticed(run, checks, monkeypatch):
    grid, forward = {"learner.capacity": [4, 8]}, rnn.Recurrent.forward
    run(grid)
    monkeypatch.setattr(rnn.Recurrent, "forward", lambda m, x: forward(m, x) * min(1, 4 / m.size))
    checks()
    assert list(run(grid).table.code == "edited") == [False, True]


def test_a_dry_run_counts_the_outdated_and_moves_nothing(run, checks, monkeypatch, capsys):
    path = run().path
    scale_the_state(monkeypatch)
    checks()
    preview(read_study(SOURCE), path.parent, Display())
    assert "1 missing" in (said := capsys.readouterr()).out and "other numbers" in said.err
    assert not (path / "outdated").exists()


def test_code_that_crashes_is_refused_and_costs_no_record(run, checks, monkeypatch):
    first = run()
    monkeypatch.setattr(rnn.Recurrent, "forward", lambda self, x: 1 / 0)
    checks()
    with pytest.raises(StudyError, match="could not try it again: ZeroDivisionError"):
        run()
    assert study.load(first.path).records.checksums == first.records.checksums


def test_an_edited_model_gives_no_numbers_from_stored_weights(run, checks, monkeypatch):
    results = study.load(run().path)
    scale_the_state(monkeypatch)
    checks()
    (row,) = study.evaluate(results.path, quiet=True).itertuples()
    assert row.verdict == "failed" and "other code" in row.error
    with pytest.raises(StudyError, match="other code"):
        results.learner(row.id)


def test_the_results_name_their_processor(run):
    (name,) = run().table.processor
    assert name == study.support.machine.processor_name() != ""


@pytest.mark.parametrize("as_file", [True, False])
def test_the_stored_study_file_gives_the_same_trials(run, tmp_path, as_file):
    (path := tmp_path / "mine.yaml").write_text("# why\nteacher: {family: ssm}\nseeds: 1\n")
    changes = {"train.steps": 2, "learner.capacity": [2, 3], "question": "a: b?"}
    write_tables(results := run(changes, source=path if as_file else SOURCE))
    text = (results.path / "study_file.yaml").read_text()
    assert text.endswith(path.read_text()) == as_file
    overrides = shlex.split(text.splitlines()[0].partition(": ")[2])
    again = read_study(results.path / "study_file.yaml", overrides)
    assert (again.name, again.question) == (results.name, "a: b?")
    assert [cell.settings for cell in again.cells] == [cell.settings for cell in results.cells]


def test_a_new_tolerance_draws_the_examples_that_it_needs_without_training(run, steps):
    given = {"data.train_length": 2, "eval.length": 3, "eval.sequences": 64, "train.steps": 100}
    given |= {"train.lr": 0.03, "train.recipe": "quick", "seeds": 1}
    source = on_tokens("binary_majority", "gru", given)[2]
    source = {key: x for key, x in source.items() if x is not ...}
    loose = run({"eval.tolerance": 0.5}, source=source)
    strict = run({"eval.tolerance": [0.5, 0.01]}, source=source)
    assert steps == [] and strict.table.decided.all()
    assert loose.curves.examples.sum() < strict.curves.examples.sum()
    again = run({"eval.tolerance": [0.5, 0.01]}, source=source)
    assert again.records.checksums == strict.records.checksums
