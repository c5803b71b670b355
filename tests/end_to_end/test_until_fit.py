"""Training until it fits, at its real lengths and through Ray: killed, resumed and extended."""

import signal
from types import SimpleNamespace

import pandas as pd
import pytest

import study
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial import run_stack
from tests.helpers import computed_by

STUDY = """
data: {train_length: 3}
learner: {family: gru, blocks: 1}
train: {batch_size: 16, max_steps: 4000}
eval: {length: 5, sequences: 64}
grid:
  - {data.task: copy, learner.capacity: 2}
  - {data.task: flip_flop, learner.capacity: 8, eval.snapshots: 3}
seeds: 1
resources: {checkpoint_seconds: 1.0e-9, concurrency: 1}
"""
KILLS_THE_DRIVER = """
import os, pathlib, signal
real = os.replace
def replace(source, target):
    is_checkpoint = str(target).endswith(".checkpoint")
    if is_checkpoint and b'"step": 2300,' in pathlib.Path(source).read_bytes():
        os.kill(os.getpid(), signal.SIGKILL)
    real(source, target)
os.replace = replace
"""
LARGER = ["train.max_steps=6000", "resources.checkpoint_seconds=60"]


@pytest.fixture(scope="module")
def story(sandbox):
    """The learner of width 2 cannot copy, and is killed in its second attempt."""
    (file := sandbox.path / "fitting.yaml").write_text(STUDY)
    sandbox.cli("run", file, env=sandbox.at_startup(KILLS_THE_DRIVER)).finish(-signal.SIGKILL)
    sandbox.cli("run", file, LARGER[1]).finish()
    resumed = study.load(folder := sandbox.path / "results" / "fitting")
    output = sandbox.cli("run", file, *LARGER).finish()
    return SimpleNamespace(file=file, resumed=resumed, output=output, raised=study.load(folder))


@pytest.mark.parametrize(
    ("run", "overrides", "step"), [("resumed", [], 2280), ("raised", LARGER, 4000)]
)
def test_it_goes_on_and_ends_with_the_numbers_of_an_unbroken_run(story, run, overrides, step):
    trial = Trial(read_study(story.file, overrides).cells[0].settings, 0)
    record, (unbroken,) = getattr(story, run).records[trial.id], run_stack([trial])
    assert (record.resumed_at, computed_by(record)) == (step, computed_by(unbroken.record))


def test_a_larger_budget_trains_only_the_unfitted_learner(story):
    assert "Training 1 learner (1 from a checkpoint), and testing 1 stored" in story.output


def test_the_summary_names_the_budget_that_gave_no_fit(story):
    assert story.raised.table.cause[0] == "unlearned"
    assert "1 learner did not fit within 6,000 steps" in " ".join(story.output.split())


def test_the_folder_has_the_snapshots_and_their_figure(story):
    assert len(pd.read_csv(story.raised.path / "snapshots.csv")) == 3
    assert (story.raised.path / "figures" / "snapshots.png").is_file()
