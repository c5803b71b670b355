"""The user's own models and tasks, in this process."""

import shutil
import sys

import pytest

from study import StudyError
from study.results.by_trial.tables import trial_row
from study.settings.study_file.study import read_study
from study.support.imports import ROOT
from study.trial import retest, run_stack
from study.trial.rehearsal.short_trial import fingerprint, rehearse
from study.trial.user_code.environment import _loaded
from tests.helpers import SHORT, checked_trials, stored_study

MODEL = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, input_dim, output_dim, **args):
        super().__init__()
        self.hidden = nn.Linear(input_dim, output_dim)  # a layer, and not the optional method
        self.gate = nn.Parameter(torch.zeros(()))
        self.gru, self.dropout = nn.GRU(output_dim, output_dim), nn.Dropout(0.5)
        self.register_buffer("mask", torch.tensor(-torch.inf))

    def forward(self, x):
        y = self.hidden(x)
        return {}
"""


def test_the_examples_run_even_once_their_files_are_gone(tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    quick = [*SHORT, "train.recipe=quick"]
    studies = [read_study(folder / f"own_{name}.yaml", quick) for name in ("model", "task")]
    made = [trial for study in studies for trial in checked_trials(study)]
    shutil.rmtree(folder)
    finished = [run_stack([trial])[0] for trial in made]
    rows = [trial_row("map", f.record.settings, 0, f.record) for f in finished]
    assert [row.get("learner.args.size") for row in rows] == [2, 8, 16, None, None]
    assert [row["realizable"] for row in rows] == [False, True, False, False, False]
    assert ["r2" in row for row in rows] == [True, True, True, False, False]
    assert rows[0]["parameters"] == 3 * (2 * 4 + 2 * 2 + 2 * 2) + 2 * 4 + 4
    assert rows[1]["fit_nmse"] > 0  # A learner does not start as its teacher.
    assert retest(made[1], finished[1]).scores == finished[1].record.measurements.scores


DRAWN = "import random, numpy, torch\nW = {}\ndef label(x):\n    return x.cumsum(1) * W"
OWN_TASK = "data.task: task.py:label\nlearner.family: deepset"


def test_a_task_that_draws_at_import_is_the_same_task_in_every_process(own):
    drawn = "torch.randn(()) + numpy.random.rand() + random.random()"
    (made,) = own({"task.py": DRAWN.format(drawn)}, OWN_TASK)
    (finished,) = run_stack([made])
    _loaded.clear()
    again = retest(made, finished)
    assert again.test["error"] == pytest.approx(finished.record.measurements.test["error"])


def test_a_task_that_draws_from_a_generator_without_a_seed_is_refused(own):
    (made,) = own({"task.py": DRAWN.format("numpy.random.default_rng().lognormal(0, 5)")}, OWN_TASK)
    elsewhere = fingerprint(made)
    _loaded.clear()
    with pytest.raises(StudyError, match="other labels each time it is loaded"):
        rehearse(made, elsewhere=elsewhere)


def test_a_model_with_dropout_repeats_exactly_and_leaves_our_modules_alone(own):
    ours = sys.modules["models"]
    made = own({"models.py": MODEL.format("self.dropout(y)")})
    first, second = (run_stack(made)[0] for _ in range(2))
    assert first.weights == second.weights
    assert not first.record.diverged
    assert sys.modules["models"] is ours


ANNEALED = """
from torch import nn

class Net(nn.Linear):
    steps = 0

    def forward(self, x):
        self.steps += self.training
        return super().forward(x) * (0.1 if self.steps else 100)
"""


def test_the_learner_that_is_tested_is_the_one_that_was_trained(own):
    ((record, _),) = run_stack(own({"models.py": ANNEALED}))
    fit = trial_row("map", record.settings, 0, record)["fit_nmse"]
    assert fit == pytest.approx(record.validation_nmse, rel=0.2)


def test_editing_the_file_or_one_that_it_imports_makes_a_new_trial(own):
    files = {
        "models.py": "from parts.scale import K\n" + MODEL.format("K * y"),
        "parts/scale.py": "from .base import K",
        "parts/base.py": "K = 1",
    }
    edits = [
        {},
        {"unused.py": "K = 3"},
        {"parts/base.py": "K = 2"},
        {"models.py": MODEL.format("y")},
    ]
    first, same, *others = (own(files | edit)[0].id for edit in edits)
    assert first == same
    assert len({first, *others}) == 3


def test_a_module_path_and_arguments_of_each_kind(own):
    text = "teacher.family: torch.nn:Linear\ngrid: {learner.args.bias: [true, false]}"
    assert [run_stack([t])[0].record.parameters for t in own({}, text)] == [420, 400]
    text = "teacher: {family: 'nets.a:Net', args: {a: 1e-3, b: 2, c: '2', d: none}}"
    (made,) = own({"nets/a.py": MODEL.format("y")}, text, "learner.args.b=3")
    assert repr([made.settings[f"learner.args.{k}"] for k in "abcd"]) == "[0.001, 3, '2', 'none']"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("y + y.mean(1, keepdim=True)", "it looks ahead"),
        ("y.roll(-1, 1)", "it looks ahead"),
        ("y + self.gate * y.flip(1)", "it looks ahead"),
        ("self.gru(y)[0]", "batch_first=True"),
        ("{'y': y}", "or something with logits, and not a dict"),
        ("y * 1j", "its output is complex"),
        ("__import__('sys').exit('no data')", r"SystemExit: no data \(models.py, line 15\)"),
        ("self.add_module('new', nn.Linear(20, 20)) or y", "parameter new.weight anew"),
        ("y + torch.zeros(8, 1)[: x.shape[1]]", r"RuntimeError: The size of tensor a \(12\)"),
        ("y.sigmoid().mul_(2)", "modified by an inplace operation"),
        ("y.view(7, -1, 20) if self.training else y", "invalid for input of size"),
        ("y[:, -1]", "it returned the shape"),
        ("y[..., :3]", "returns 3 features, and output_dim is 20"),
        ("y + torch.rand(())", "different outputs for the same tokens.*learner.random_at_test"),
        ("y + 1 / 0", r"ZeroDivisionError.*\(models.py, line 15\)"),
        ("y +", r"models.py:15: invalid syntax"),
    ],
)
def test_a_model_that_breaks_a_rule_is_refused_with_the_reason(own, output, cause):
    with pytest.raises(StudyError, match=rf"my\.yaml.*learner\.family: .*{cause}"):
        own({"models.py": MODEL.format(output)})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("data.task: a.py:label\nlearner.family: ssm", "data.task: a.py:label: it looks ahead"),
        ("data.task: a.py:other\nlearner.family: ssm", "has no attribute 'other'"),
        ("teacher.family: gone.py:Net", ":1: teacher.family: .*gone.py cannot be read"),
        ("teacher.family: gone:Net", "no module gone"),
        ("teacher.family: a.py", "or your own as FILE.py:NAME"),
        ("teacher: {family: ssm, args: {a: 1}}", "teacher.args.a: applies only where"),
        ("teacher: {family: torch.nn:Linear, width: 3}", "teacher.width: applies only where"),
        ("teacher: {family: torch.nn:Linear, args: {a: 1}}", "unexpected keyword argument 'a'"),
        ("teacher.family: torch.nn:Linear\ntrain.hidden_weight: 1", r"needs hidden\(x\)"),
        ("teacher.family: ssm\nlearner.family: rules", "needs a task made of operations"),
    ],
)
def test_a_bad_reference_is_refused(own, text, cause):
    with pytest.raises(StudyError, match=cause):
        own({"a.py": "def label(x): return x.flip(1)"}, text)


def test_a_crash_names_the_length_and_the_arguments(own):
    table = {"models.py": MODEL.format("y + torch.zeros(8)[torch.arange(x.shape[1])][:, None]")}
    with pytest.raises(StudyError, match=r"IndexError.*sequences of 12 tokens.*arguments: size=8"):
        own(table, "teacher.family: ssm\nlearner: {family: models.py:Net, args: {size: 8}}")


def test_an_argument_that_changes_nothing_gets_a_caveat(written, tmp_path):
    files = {"models.py": MODEL.format("y")}
    text = "teacher.family: ssm\nlearner.family: models.py:Net\n"
    read = written(files, text + "grid.learner.args.misspelt: [1, 2]", *SHORT, "train.recipe=quick")
    caveats = stored_study(tmp_path / "results", read, checked_trials(read)).caveats
    assert "differ in learner.args.misspelt have the very same numbers" in caveats[0]
