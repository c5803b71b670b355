"""The Jacobian of the exact finish, against finite differences."""

import pytest
import torch

from data import Streams
from study.settings.spec import Spec
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial.least_squares.residuals import TOGETHER, Residuals
from study.trial.state import State
from tests.helpers import MODELS, SMALL, trial

RULES = {"data.task": "arithmetic", "learner.family": "rules", "data.dim": ...}
RULES |= {"learner.width": 3, "learner.slot_dim": 2, "learner.rule_dim": 2}
CASES = {
    **{family: (family, {}) for family in MODELS},
    "rules": (None, RULES),
    "paper": ("rnn", {"teacher.style": "paper", "teacher.blocks": 2}),
    "no biases": ("deepset", {"teacher.biases": False}),
    "state": ("rnn", {"train.hidden_weight": 0.5}),
    "state probe": ("rnn", {"train.hidden_weight": 0.5, "learner.capacity": 6}),
    "long attention": ("transformer", {"data.train_length": 18, "eval.length": 20}),
    **{
        positions: ("transformer", {"teacher.positions": positions, "teacher.heads": 2})
        for positions in ("relative", "absolute", "rotary")
    },
}
OWN = """
import torch
from torch import nn

class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return torch.from_numpy(2 * grad.numpy() * ctx.saved_tensors[0].detach().numpy())

class Net(nn.Module):
    def __init__(self, input_dim, output_dim):
        super().__init__()
        self.gru, self.dropout = nn.GRU(input_dim, 2, batch_first=True), nn.Dropout(0.5)
        self.turned, self.unused = nn.Parameter(torch.randn(output_dim, 2).T), nn.Linear(1, 1)
        self.frozen = nn.Parameter(torch.ones(()), requires_grad=False)

    def forward(self, x):
        return {}(self.gru(x)[0]) @ self.turned * self.frozen
"""


def residuals_of(made, count):
    state = State([Spec.of(made)], torch.device("cpu"))
    state.cast(torch.float64)
    streams = Streams([0], "test", dtype=torch.float64)
    batch = state.task.sample(streams, state.spec.data.train_length, count)
    return Residuals(state.learner, state.probe, state.spec.train.hidden_weight), batch, state


def assert_is_the_derivative(made, count=5):
    residuals, batch, _ = residuals_of(made, count)
    generator = torch.Generator().manual_seed(0)
    directions = torch.randn(residuals(batch).shape, generator=generator, dtype=torch.float64)
    found, columns, h = residuals.jacobian(batch, directions), [], 1e-6
    for i, value in enumerate(residuals.weights.tolist()):
        ends = []
        for x in (value + h, value - h):
            residuals.weights[i] = x
            ends.append(residuals.projected(batch, directions))
        residuals.weights[i] = value
        columns.append((ends[0] - ends[1]) / (2 * h))
    assert found.abs().max() > 0.01
    torch.testing.assert_close(found, torch.stack(columns, 1), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("case", CASES)
def test_the_jacobian_matches_finite_differences(case):
    assert_is_the_derivative(trial(CASES[case][0], 0, CASES[case][1]))


@pytest.mark.parametrize("layer", ["self.dropout", "Square.apply"])
def test_the_jacobian_of_a_users_model_matches_finite_differences(tmp_path, layer):
    (tmp_path / "net.py").write_text(OWN.format(layer))
    study = read_study(
        SMALL | {"teacher.family": "ssm", "learner.family": f"{tmp_path}/net.py:Net"}
    )
    made = Trial(study.cells[0].settings, 0).with_attachments(study.context.attachments)
    assert_is_the_derivative(made, TOGETHER + 3)


def test_the_finish_lowers_the_loss_that_the_descent_lowers():
    residuals, batch, state = residuals_of(trial("rnn", 0, {"train.hidden_weight": 0.5}), 9)
    y, h, *_ = state.learner(batch.tokens)
    expected = (y - batch.labels).square().mean() + 0.5 * (h - batch.hidden).square().mean()
    assert residuals.loss([batch.part(0, 2), batch.part(2, 9)]) == pytest.approx(expected.item())
