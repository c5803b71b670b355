"""A loaded learner and teacher give the recorded error, which is computed here afresh."""

import copy
import io
import re
import shutil

import pytest
import torch

import study
from study.settings.study_file.study import read_study
from study.support.imports import ROOT
from tests.helpers import (
    FAMILIES,
    MODELS,
    SHORT,
    SMALL,
    built,
    checked_trials,
    on_tokens,
    stored_study,
)

OWN = """
import torch
class Net(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.gru, self.out = torch.nn.GRU(inputs, 4, batch_first=True), torch.nn.Linear(4, outputs)
        self.drop = torch.nn.Dropout(0.5)
    def hidden(self, x):
        return self.gru(x)[0]
    def forward(self, x):
        from helper import GAIN
        return GAIN * self.out(self.drop(self.hidden(x))), None
"""


def stored(root, source):
    """The results of a study of one cell, and the row of its trial."""
    read = source if hasattr(source, "cells") else read_study(source)
    results = study.load(stored_study(root, read, checked_trials(read)).path)
    return results, results.table.iloc[0]


def small(family="ssm", changes=None):
    given = SMALL | {"teacher.family": family} | (changes or {})
    kept = (key for key in given if given[key] is not ... and (family or "teacher." not in key))
    return {key: given[key] for key in kept}


@torch.no_grad()
def last_error(results, trial_id):
    tokens = results.sequences(trial_id).tokens
    y, labels = (model(trial_id)(tokens)[:, -1] for model in (results.learner, results.teacher))
    return float((y - labels).double().square().mean())


CASES = {
    **{family: small(family) for family in MODELS},
    "gap": small("rnn", {"teacher.gap": 0.3}),
    "residual": small("transformer", {"teacher.backbone": "residual", "teacher.blocks": 2}),
    "no biases": small("deepset", {"teacher.biases": False, "data.vocabulary": 5}),
    "composition": small("ssm", {"data.split": "composition", "eval.length": 4}),
    "exact": small("ssm", {"train.finish_steps": 2}),
}


@pytest.mark.parametrize("source", CASES.values(), ids=CASES)
def test_a_learner_and_its_teacher_give_the_recorded_error(tmp_path, source):
    results, row = stored(tmp_path, source)
    assert last_error(results, row.id) == pytest.approx(row.extrapolation_mse, rel=1e-4)


def test_so_do_those_of_the_first_release(tmp_path):
    results = study.load(shutil.copytree(ROOT / "tests/fixtures/format_1/kept", tmp_path / "kept"))
    assert len(results.table) == 4
    for row in results.table.itertuples():
        assert last_error(results, row.id) == pytest.approx(row.extrapolation_mse, rel=1e-4)


def test_so_does_a_users_model_once_its_files_are_gone(written, tmp_path):
    files = {"code/net.py": OWN, "code/helper.py": "GAIN = 3"}
    results, row = stored(
        tmp_path / "out", written(files, "teacher.family: code/net.py:Net", *SHORT)
    )
    shutil.rmtree(tmp_path / "code")
    assert last_error(results, row.id) == pytest.approx(row.extrapolation_mse, rel=1e-4)
    learner = results.learner(row.id)
    assert type(learner.module).__name__ == "Net" and not learner.module.drop.training
    assert learner.hidden(torch.rand(2, 7, 20)).shape == (2, 7, 4)


def test_a_learner_of_rules_gives_the_recorded_error_on_its_own_outputs(tmp_path):
    source = small(None, {"data.task": "arithmetic", "learner.family": "rules", "data.dim": ...})
    results, row = stored(tmp_path, source)
    (tokens, labels, *_), learner = results.sequences(row.id), results.learner(row.id)
    with torch.no_grad():
        for t in range(1, tokens.shape[1]):
            tokens[:, t, :1] = learner(tokens[:, :t])[:, -1]
        error = (learner(tokens) - labels)[:, -1].double().square().mean()
    assert float(error) == pytest.approx(row.extrapolation_mse, rel=1e-4)


def test_a_learner_of_a_token_task_gives_the_recorded_accuracies(tmp_path):
    changes = {"data.train_length": 3, "eval.length": 5, "eval.sequences": 64, "train.steps": 40}
    results, row = stored(tmp_path, small(None, on_tokens("binary_majority", "gru", changes)[2]))
    learner = results.learner(row.id)
    assert results.curves.accuracy.between(0.1, 0.99).any()
    for point in results.curves.itertuples():
        tokens, labels, scored, words = results.sequences(row.id, point.length)
        right = (learner(tokens).argmax(2) == labels) | ~scored
        assert right.all(1).double().mean() == point.accuracy
        assert words[tokens[0, 0]] == "<start>"
    with pytest.raises(study.StudyError, match="binary_majority has no teacher"):
        results.teacher(row.id)
    with pytest.raises(study.StudyError, match="not tested at length 9, but at 1, 2, 3, 4, 5"):
        results.sequences(row.id, 9)


@pytest.fixture(scope="module")
def ssm(tmp_path_factory):
    results, row = stored(tmp_path_factory.mktemp("ssm"), small() | {"seeds": 1})
    return results, row.id


@pytest.mark.parametrize("family", [*FAMILIES, "rules"])
def test_the_docs_name_every_parameter(family):
    rows = re.findall(r"(?m)^\| (`.*?) \| (.*) \|$", (ROOT / "docs" / "models.md").read_text())
    if family == "rules":
        source = {"data.task": "arithmetic", "learner.family": family, "data.dim": ...}
        learners = [built(None, 0, source)[1]]
    else:
        variants = [{}, {"teacher.backbone": "residual"}]
        if family == "transformer":
            variants += [
                {"teacher.positions": x} for x in ("relative", "absolute", "learned", "forgetting")
            ]
        learners = [built(family, 0, changes)[1] for changes in variants]
    told = " ".join(text for name, text in rows if re.search(f"`({family}|bare|residual)`", name))
    known = {re.sub(r"\b[NK]\b", "#", name) for name in re.findall("`(.+?)`", told)}
    for name in (name for learner in learners for name, _ in learner.named_parameters()):
        name = re.sub(r"\.(weight|bias|gain)$", "", re.sub(r"\d+", "#", name))
        assert re.sub(r"^(mixers\.#|blocks\.#\.mixer)\.", "", name) in known


def test_the_named_weights_are_those_of_the_models_equation(ssm):
    learner, x = ssm[0].learner(ssm[1]), torch.rand(6, 2, 3)
    Lambda, B = learner.mixers[0].Lambda.weight, learner.mixers[0].B.weight
    first = (x[:, 0] - 0.5) @ B.T
    expected = torch.stack([first, first @ Lambda.T + (x[:, 1] - 0.5) @ B.T], 1)
    torch.testing.assert_close(learner.hidden(x), expected)


def test_it_can_be_copied_cast_edited_trained_and_saved_as_any_module(ssm):
    learner, x = ssm[0].learner(ssm[1]), torch.rand(6, 5, 3)
    before, twin = learner(x), copy.deepcopy(learner).double()
    twin(x).sum().backward()
    assert twin(x).dtype == torch.float64 and all(p.grad.any() for p in twin.parameters())
    twin.mixers[0].Lambda.weight.data.zero_()
    assert not torch.allclose(twin(x).float(), before) and torch.equal(learner(x), before)
    torch.save(learner, saved := io.BytesIO())
    assert torch.equal(torch.load(io.BytesIO(saved.getvalue()), weights_only=False)(x), before)
    assert not any(module.training for module in learner.modules())


def test_tokens_of_another_shape_are_refused_with_the_right_one(ssm):
    with pytest.raises(ValueError, match=r"\(batch, time, 3\), not torch.float32 of the shape"):
        ssm[0].learner(ssm[1])(torch.rand(5, 3))


def test_an_id_that_has_no_learner_says_why(ssm, tmp_path):
    results, trial_id = ssm
    with pytest.raises(study.StudyError, match=f"no such trial; did you mean {trial_id}"):
        results.learner(trial_id[:-1])
    with pytest.raises(study.StudyError, match="expected one trial's id as text"):
        results.learner(results.table.id)
    damaged = study.load(shutil.copytree(results.path, tmp_path / "copy"))
    damaged.folder.weights_path(trial_id).write_bytes(b"torn")
    with pytest.raises(study.StudyError, match="is missing or damaged"):
        damaged.learner(trial_id)
    damaged.folder.record_path(trial_id).unlink()
    with pytest.raises(study.StudyError, match="failed or has not run"):
        study.load(damaged.path).learner(trial_id)
