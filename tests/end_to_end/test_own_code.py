"""The user's own code in the real rehearsal and on real workers."""

import re
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import study
from study import StudyError
from study.preflight.checks import check_study
from study.preflight.process import PreflightProcess
from study.settings.study_file.study import read_study
from study.support.display import Display
from study.support.imports import ROOT
from study.trial import StoredTrial, retest, run_stack
from tests.end_to_end.harness import TINY, numbers, write_study
from tests.helpers import checked_trials, computed_by
from tests.study.trial.user_code.nets import Keeping

MODEL = """
import os, sys, time
import only_on_the_drivers_path
from torch import nn

class Net(nn.Linear):
    def __init__(self, n, m, fault=None, file="size.txt"):
        super().__init__(n, m, bias=open(os.path.expanduser(file)).read() == "1")
        self.fault, self.steps = fault, 0
        self.on_a_worker = "rehearsal" not in sys.argv[0]

    def forward(self, x):
        self.steps += self.training
        if self.training:
            print("step", self.steps)
        if self.fault == "hangs":
            time.sleep(600)
        if self.fault == "dies" and self.steps == 2:
            os.abort()
        if self.fault == "exits" and self.steps == 30:
            sys.exit("out of patience")
        if self.fault == "test" and x.shape[1] == 8 and self.on_a_worker:
            raise MemoryError("no room")
        return super().forward(x)
"""
NOTEBOOK = """
import sys, study
sys.path.append("elsewhere")
study.run("project/tiny.yaml", sys.argv[1:])
"""


@pytest.fixture(scope="module")
def project(sandbox):
    """The study is run from the folder above its own."""
    files = {"project/net.py": MODEL, "project/size.txt": "1", "home/size.txt": "0"}
    for name, text in (files | {"elsewhere/only_on_the_drivers_path.py": ""}).items():
        (sandbox.path / name).parent.mkdir(exist_ok=True)
        (sandbox.path / name).write_text(text)
    grid = [{"learner.args.fault": [None, "exits", "test"]}, {"learner.args.file": "~/size.txt"}]
    learner, resources = {"family": "net.py:Net"}, {"concurrency": 1}
    write_study(sandbox.path / "project", learner=learner, grid=grid, resources=resources, seeds=1)
    return sandbox.path / "project"


@pytest.fixture(scope="module")
def story(sandbox, project):
    def run(*overrides):
        command = [sys.executable, "-c", NOTEBOOK, *overrides]
        output = sandbox.start(command, {"HOME": str(sandbox.path / "home")}).finish()
        return SimpleNamespace(output=output, table=numbers(folder))

    folder = sandbox.path / "results" / "tiny"
    first = run()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(sandbox.path / "elsewhere")
        patch.setenv("HOME", str(sandbox.path / "home"))
        evaluated = study.evaluate(folder, 7, quiet=True)
    return SimpleNamespace(
        folder=folder, first=first, evaluated=evaluated, second=run("eval.length=7")
    )


def test_a_worker_has_the_studys_folder_the_users_home_and_the_drivers_path(story):
    assert story.first.table.parameters.iloc[[0, 3]].tolist() == [12, 9]


def test_only_the_faulty_learners_fail(story):
    assert story.first.table.verdict.tolist() == ["underfit", "failed", "failed", "underfit"]


def test_the_message_of_an_exit_is_the_trials_error(story):
    assert "sys.exit('out of patience')" in story.first.table.error.iloc[1]
    assert "out of patience" in story.first.output


def test_a_traceback_names_the_users_own_file(story):
    failure = story.folder / "failures" / f"{story.first.table.index[2]}.json"
    assert 'File \\"net.py\\"' in failure.read_text()


def test_prints_are_kept_by_trial_and_the_run_says_where(story):
    logs = [story.folder / "logs" / f"{i}.log" for i in story.first.table.index[:2]]
    assert [log.read_text().splitlines()[-1] for log in logs] == ["step 40", "step 30"]
    assert re.search(r"Prints +results/tiny/logs", story.first.output)
    assert "step 1" not in story.first.output


def test_a_learner_whose_test_failed_can_be_evaluated(story):
    assert "its weights are kept: MemoryError: no room" in story.first.table.error.iloc[2]
    row = story.evaluated.set_index("id").loc[story.first.table.index[2]]
    assert row.fit_nmse == pytest.approx(story.first.table.fit_nmse.iloc[0])


def test_a_learner_whose_test_failed_does_not_train_again(story):
    assert "Training 1 learner, and testing 3 stored learners again" in story.second.output
    assert story.second.table.verdict.iloc[2] == "underfit"
    assert not (story.folder / "logs" / f"{story.second.table.index[2]}.log").exists()


@pytest.mark.parametrize(
    ("fault", "seconds", "cause", "printed"),
    [
        ("hangs", 1, r"ran past resources\.check_seconds \(1 s\)", ""),
        ("dies", 300, r"ended its process \(Aborted\)", "  step 2\n"),
    ],
)
def test_a_model_that_hangs_or_dies_is_refused(
    project, monkeypatch, capsys, fault, seconds, cause, printed
):
    monkeypatch.syspath_prepend(project.parent / "elsewhere")
    monkeypatch.chdir(project)
    read = read_study(TINY | {"learner": {"family": "net.py:Net", "args": {"fault": fault}}})
    with (
        closing(PreflightProcess(seconds)) as preflight,
        pytest.raises(StudyError, match=rf"a short trial of net\.py:Net {cause}"),
    ):
        check_study(read, preflight, Display())
    assert printed in capsys.readouterr().err


def test_the_example_of_a_hugging_face_model_trains():
    one = ["learner.args.n_embd=8", "data.train_length=6", "train.steps=40", "eval.sequences=16"]
    (made,) = checked_trials(read_study(ROOT / "examples" / "hugging_face.yaml", one))
    ((record, _),) = run_stack([made])
    assert record.loss[-1] < record.loss[0]
    assert record.measurements.test_at[-1] == 16


ON_COPY = """
data: {task: copy, train_length: 4}
train: {steps: 30, batch_size: 8, warmup: 0, lr: 0.03}
eval: {length: 9, sequences: 16}
learner.family: nets.py:"""
HUGGING_FACE = {"nets.py": Path(__file__).with_name("hugging_face.py").read_text()}


@pytest.mark.parametrize("name", ["gpt2", "llama", "Mixtral"])
def test_a_model_from_transformers_trains_resumes_and_comes_back(written, name):
    (made,) = checked_trials(written(HUGGING_FACE, ON_COPY + name))
    (finished,) = run_stack([made], observer=(keeping := Keeping()))
    assert finished.record.loss[-1] < finished.record.loss[0] and keeping.warnings == []
    (resumed,) = run_stack([made], {made.id: keeping.checkpoints[0]})
    assert resumed.record.resumed_at == 20
    assert computed_by(resumed.record) == computed_by(finished.record)
    again = retest(made, finished.with_checksum())
    assert again.model_dump_json() == finished.record.measurements.model_dump_json()
    learner, tokens = StoredTrial(made, finished).learner(), torch.arange(40).view(1, -1) % 9
    first = learner(tokens[:, :14])
    learner(tokens)
    assert learner(tokens[:, :14]).equal(first)


def test_a_mixture_of_experts_is_refused_if_its_balance_loss_would_be_dropped(written):
    with pytest.raises(StudyError, match=r"aux_loss.* looks like a second loss.*penalty\(\)"):
        checked_trials(written(HUGGING_FACE, ON_COPY + "unbalanced"))


def test_a_task_that_depends_on_the_order_of_a_set_is_refused(written):
    task = "K = [ord(x) for x in set('abcdefgh')]\ndef label(x): return x * x.new_tensor(K)"
    read = written({"task.py": task}, "data: {task: task.py:label, dim: 8}\nlearner.family: ssm")
    with (
        closing(PreflightProcess(300)) as preflight,
        pytest.raises(StudyError, match="sort any set"),
    ):
        check_study(read, preflight, Display())


def test_the_example_of_a_mixer_meets_its_budget_alone_and_in_a_hybrid(sandbox):
    short = "seeds=1", "train.steps=20", "eval.sequences=16", "--out", sandbox.path / "mixers"
    sandbox.cli("run", ROOT / "examples" / "own_mixer.yaml", *short).finish()
    table = study.load(sandbox.path / "mixers" / "own_mixer").table
    assert table["learner.family"].tolist() == ["mixer", "transformer", "mixer+transformer"]
    assert table.verdict.tolist() == ["underfit"] * 3
    assert table.parameters.tolist() == pytest.approx([20_000] * 3, rel=0.1)
