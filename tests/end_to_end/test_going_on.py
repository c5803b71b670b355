"""Trials go on from their checkpoints after SIGKILL, and from stored weights for a new test."""

import re
import shutil
import signal
from types import SimpleNamespace

import pandas as pd
import pytest

import study
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial import run_stack
from tests.end_to_end.harness import assert_whole, write_study
from tests.helpers import computed_by

STEPS, KILLED_AT, SAVED_AT = 400, 300, 280
MODEL = f"""
import os, pathlib, signal, sys
from torch import nn

class Net(nn.Module):
    def __init__(self, input_dim, output_dim, log, kills_its_worker):
        super().__init__()
        self.gru = nn.GRU(input_dim, 4, batch_first=True)
        self.readout = nn.Sequential(nn.Dropout(0.3), nn.Linear(4, output_dim))
        self.counts = dict(steps=0)
        self.log, self.kills_its_worker = pathlib.Path(log), kills_its_worker
        if "rehearsal" in sys.argv[0]:  # The steps before the study are no trial's.
            self.log, self.kills_its_worker = self.log.with_name("measured.steps"), False

    def forward(self, x):
        if self.training:
            self.counts["steps"] += 1
            with self.log.open("a") as log:
                # A check's pass in training mode is undone, so it always counts as the first step.
                log.write("." * (self.log.stem != "measured" or self.counts["steps"] > 1))
            if self.kills_its_worker and self.log.stat().st_size == {KILLED_AT}:
                os.kill(os.getpid(), signal.SIGKILL)
        return self.readout(self.gru(x)[0]) * (1 + 50 / (50 + self.counts["steps"]))
"""
# Kills the driver once for each of these trials, just before it would keep their step 300.
KILLS_THE_DRIVER = f"""
import os, pathlib, signal
real = os.replace
def replace(source, target):
    trial = pathlib.Path(target).stem
    mark = pathlib.Path(__file__).with_name(trial)
    if str(target).endswith(".checkpoint") and trial in {{}} and not mark.exists():
        if b'"step": {KILLED_AT},' in pathlib.Path(source).read_bytes():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
    real(source, target)
os.replace = replace
"""
CASES = ("built_in", "dropout", "lost_worker")


@pytest.fixture(scope="module")
def story(sandbox):
    """Each trial is killed once at three quarters: two with the driver, and one with its worker.

    The user's model has dropout, and counts its steps in a dictionary.
    """
    (sandbox.path / "net.py").write_text(MODEL)
    logs = {case: sandbox.path / f"{case}.steps" for case in CASES[1:]}
    own = [
        {
            "learner.family": "net.py:Net",
            "learner.args": {"log": str(log), "kills_its_worker": kills},
        }
        for log, kills in zip(logs.values(), (False, True), strict=True)
    ]
    file = write_study(
        sandbox.path,
        grid=[{"learner.family": "rnn"}, *own],
        train={"recipe": "quick", "steps": STEPS, "batch_size": 16},
        resources={"checkpoint_seconds": 1e-9, "concurrency": 1},  # after every round
        seeds=1,
    )
    plan = read_study(file)
    made = (
        Trial(cell.settings, 0).with_attachments(plan.context.attachments) for cell in plan.cells
    )
    trials = dict(zip(CASES, made, strict=True))
    env = sandbox.at_startup(
        KILLS_THE_DRIVER.format([trials[case].training_id for case in CASES[:2]])
    )
    codes = (-signal.SIGKILL, -signal.SIGKILL, 0)
    outputs = [sandbox.cli("run", file, env=env).finish(code) for code in codes]
    return SimpleNamespace(
        file=file,
        trials=trials,
        outputs=outputs,
        steps={case: log.stat().st_size for case, log in logs.items()},
        results=study.load(sandbox.path / "results" / "tiny"),
    )


@pytest.mark.parametrize("case", CASES)
def test_a_killed_trial_goes_on_from_its_last_checkpoint(story, case):
    resumed_at = story.results.records[story.trials[case].id].resumed_at
    # A worker can die while its last checkpoint is still on the way to the driver.
    assert resumed_at in ([SAVED_AT, SAVED_AT - 20] if case == "lost_worker" else [SAVED_AT])


def test_a_killed_trial_repeats_only_the_steps_since_its_checkpoint(story):
    resumed_at = story.results.records[story.trials["lost_worker"].id].resumed_at
    assert story.steps["lost_worker"] == KILLED_AT + STEPS - resumed_at
    # A worker outlives its driver by a moment, in which it may train up to two more rounds.
    assert 0 <= story.steps["dropout"] - (KILLED_AT + STEPS - SAVED_AT) <= 40


@pytest.mark.parametrize("case", CASES)
def test_a_killed_trial_ends_with_the_very_numbers_of_an_unbroken_one(story, case):
    trial, folder = story.trials[case], story.results.folder
    (unbroken,) = run_stack([trial])
    assert folder.weights_path(trial.id).read_bytes() == unbroken.weights
    assert computed_by(story.results.records[trial.id]) == computed_by(unbroken.record)


def test_a_resumed_run_says_that_it_has_a_checkpoint(story):
    assert "(1 from a checkpoint)" in story.outputs[-1]


def test_a_lost_worker_is_reported(story):
    line = r"warning: a worker was lost on the node \S+ \(\w{12}\); its trials go on"
    assert re.search(line, "".join(story.outputs))


def test_a_finished_study_is_whole_and_keeps_no_checkpoint(story):
    assert_whole(story.results.path, 3)
    assert not list(story.results.path.glob("checkpoints/*"))


@pytest.fixture(scope="module")
def longer(sandbox, story):
    """The same study at another test length, in a copy of its folder."""
    folder = shutil.copytree(story.results.path, sandbox.path / "longer" / "tiny")
    before = [log.read_text() for log in sandbox.path.glob("*.steps")]
    output = sandbox.cli("run", story.file, "eval.length=30", "--out", folder.parent).finish()
    trained = before != [log.read_text() for log in sandbox.path.glob("*.steps")]
    return SimpleNamespace(folder=folder, output=output, trained=trained)


def test_a_new_test_trains_nothing(story, longer):
    said = longer.output.splitlines()
    assert "no longer asks for 3 finished trials" in said.pop(2)
    assert said[:3] == [
        "Rehearsing your code",
        "Measuring the time and memory of your model in each cell",
        "Testing 3 stored learners again",
    ]
    assert not longer.trained
    sources = [record.weights_from for record in study.load(longer.folder).records.values()]
    assert sources == [trial.id for trial in story.trials.values()]


def test_a_new_test_gives_the_numbers_that_evaluate_gives(story, longer):
    columns = ["verdict", "fit_nmse", "extrapolation_nmse", "horizon", "r2"]
    expected = study.evaluate(story.results.path, 30, quiet=True)
    pd.testing.assert_frame_equal(study.load(longer.folder).table[columns], expected[columns])


def test_a_new_test_gets_its_full_report(longer):
    assert "up to position 30" in (longer.folder / "report.html").read_text()
    assert_whole(longer.folder, 3)
