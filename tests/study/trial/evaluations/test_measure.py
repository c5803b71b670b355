"""A task that masks positions, or is tested by length, goes through the same pipeline."""

import numpy as np
import pytest
import torch

from data import Batch, Streams, Task
from data.evaluations import Evaluation, Evaluations
from data.meters import Accuracy, SquaredError
from data.regions import EVERYWHERE
from models import Learner, Output
from study.report.figures.catalog import render
from study.report.figures.common.theme import Theme
from study.results.results import Results
from study.settings.catalog.entries import Family, TaskKind
from study.store.folder import Folder
from study.tracking.content import trial_content
from study.trial import run_stack
from tests.helpers import analysed, made_up_study


class EvenPositions(Task):
    """Repeats an integer token, and only every second position is scored."""

    input_dim = output_dim = 1

    def scored(self, t, length):
        return t % 2 == 0

    def sample(self, streams, length, count, region=EVERYWHERE):
        x = streams.integers(9, 1, length, count)
        mask = self.scored(torch.arange(1, length + 1).view(-1, 1), length).expand_as(x)
        return Batch(x, x.float().where(mask, torch.nan), mask=mask)


class LastPosition(EvenPositions):
    """Which position is scored depends on the length, so each length is a sample of its own."""

    def scored(self, t, length):
        return t == length

    def evaluations(self, scope):
        T = scope.train_length
        ladder = [2, T, 7, scope.test_length]
        return Evaluations(*(Evaluation("length", n, self.sample) for n in ([2, T], ladder)))


class GoodUpTo8(Learner):
    """y = w x up to position 8, and 0 after it."""

    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.zeros(1, 1))

    @classmethod
    def build(cls, shape):
        return cls()

    def forward(self, x):
        return Output(self.w[..., None, None] * x * (torch.arange(x.shape[2]) < 8).view(-1, 1))


@pytest.fixture
def run(extend, tmp_path, monkeypatch):
    monkeypatch.setattr("study.trial.build.import_internal", lambda name: globals()[name])
    extend(
        even=TaskKind("EvenPositions"),
        last=TaskKind("LastPosition"),
        up=Family("Up", "GoodUpTo8", ()),
    )

    def run(task, length):
        source = {"data": {"task": task, "train_length": 4}, "learner.family": "up", "seeds": 2}
        source |= {"train": {"steps": 150, "lr": 0.1, "warmup": 0}, "eval.length": length}
        planned = made_up_study(tmp_path, source, lambda *_: None)
        for record, weights in run_stack(planned.manifest.entries[0].trials()):
            planned.folder.write_record(record, weights)
        return Results(Folder(planned.path))

    return run


@pytest.mark.parametrize(
    ("task", "length", "verdict", "horizon"),
    [
        ("even", 8, "generalizes", 8),
        ("even", 12, "fits_only", 8),
        ("last", 8, "generalizes", 8),
        ("last", 20, "fits_only", 7),
    ],
)
def test_the_verdict_and_the_horizon_follow_the_points_of_the_axis(
    run, task, length, verdict, horizon
):
    assert (
        run(task, length).table[["verdict", "horizon"]].values.tolist() == [[verdict, horizon]] * 2
    )


def test_a_position_that_is_never_scored_is_no_point_of_the_curves(run):
    assert run("even", 12).curves.position.tolist() == [2, 4, 6, 8, 10, 12] * 2


def test_curves_by_length_fill_length_and_leave_position_empty(run):
    curves = run("last", 20).curves
    assert curves.length.tolist() == [2, 4, 7, 20] * 2
    assert curves.position.isna().all()


def test_a_length_is_scored_on_its_scored_positions_alone(run):
    """Answering 0 for a token that is uniform on 0..8 errs by its mean square."""
    last = run("last", 20).curves.query("length == 20")
    assert last.mse.tolist() == pytest.approx([np.mean(np.arange(9) ** 2)] * 2, rel=0.1)
    assert last.label_variance.tolist() == pytest.approx([np.var(np.arange(9))] * 2, rel=0.1)


def test_the_report_draws_a_test_by_length_against_length(run):
    headings = [figure.heading for figure in render(analysed(run("last", 20)), Theme())]
    assert "Error against length" in headings


def test_mlflow_gets_a_test_by_length_at_its_lengths(run):
    row = (results := run("last", 20)).rows[0]
    metrics = trial_content(row, results.records[row["id"]], []).metrics
    assert [step for name, _, step in metrics if name == "nmse_by_length"] == [2, 4, 7, 20]


@pytest.fixture
def masked():
    """Outputs for three classes, with labels that are wild wherever the mask is false."""
    streams = Streams([0, 1], "test")
    y, mask = streams.normal(3, 5, 40).double(), streams.uniform(1, 5, 40) < 0.6
    return y, streams.integers(3, 1, 5, 40).where(mask, -100), mask


def added(meter, y, labels, mask):
    for ours, theirs, scored in zip(*(x.split(15, -1) for x in (y, labels, mask)), strict=True):
        meter.add(ours, Batch(None, theirs, mask=scored))
    return meter.curves()


def test_squared_errors_under_a_mask_are_numpys_of_the_scored_sequences(masked):
    y, labels, mask = masked
    curves = added(SquaredError(), y[:, :1], labels, mask)
    for member, t in np.ndindex(2, 5):
        ours, theirs = (x[member, 0, t][mask[member, 0, t]].numpy() for x in (y, labels))
        assert curves["error"][member, t] == pytest.approx(np.mean((ours - theirs) ** 2))
        assert curves["baseline"][member, t] == pytest.approx(np.var(theirs))


def test_accuracy_under_a_mask_is_numpys_of_the_scored_sequences(masked):
    y, labels, mask = masked
    curves = added(Accuracy(), y, labels, mask)
    for member, t in np.ndindex(2, 5):
        scored = mask[member, 0, t]
        guess, truth = (
            y[member, :, t].argmax(0)[scored].numpy(),
            labels[member, 0, t][scored].numpy(),
        )
        assert curves["accuracy"][member, t] == pytest.approx(np.mean(guess == truth))
        assert curves["chance"][member, t] == pytest.approx(np.bincount(truth).max() / len(truth))


def test_the_loss_under_a_mask_is_the_mean_over_the_scored_positions(masked):
    y, labels, mask = masked
    expected = [(y[i] - labels[i])[:, mask[i, 0]].square().mean() for i in range(2)]
    torch.testing.assert_close(
        Task().loss(y, Batch(None, labels, mask=mask)), torch.stack(expected)
    )
