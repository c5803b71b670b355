"""Any saved weights can be measured, without disturbing training."""

import numpy as np
import pytest
import torch

from study.settings.spec import EvalSpec, Spec
from study.trial import CPU, run_stack
from study.trial.evaluations.measure import measure
from study.trial.phases.callbacks import Callback
from study.trial.saved_weights import load_weights, save_weights
from study.trial.state import State
from tests.helpers import trial
from tests.study.trial.test_checkpoints import LONG, assert_identical, own  # noqa: F401
from tests.study.trial.test_state import add_callback


def errors_of(made, weights):
    state = load_weights(Spec.of(made), weights, torch.float32, CPU)
    return measure(state, EvalSpec.of(made))[0].test["error"]


@pytest.mark.parametrize("learner", ["built in", "the user's"])
def test_measuring_the_weights_at_several_steps_changes_no_number(learner, own, monkeypatch):  # noqa: F811
    trials = [trial("rnn", seed, LONG) for seed in (0, 1)]
    if learner == "the user's":
        trials = own("self.dropout(h) / self.calls")
    expected, errors = run_stack(trials), []

    class Snapshots(Callback):
        def after_round(self, done):
            restore_user_code = self.state.save_user_code()
            errors.append(errors_of(trials[-1], save_weights(self.state, len(trials) - 1)))
            restore_user_code()

    add_callback(monkeypatch, Snapshots)
    assert_identical(run_stack(trials), expected)
    assert len({x.sum() for x in errors}) == 5
    np.testing.assert_array_equal(errors[-1], expected[-1].record.measurements.test["error"])


def test_a_second_model_of_the_same_shape_is_measured():
    state = State([Spec.of(made := trial("ssm"))], CPU)
    assert errors_of(made, save_weights(state, 0)).min() > 0.01
    state.learner.load_state_dict(state.task.f.state_dict())
    assert errors_of(made, save_weights(state, 0)).max() == 0
