"""Trials that save checkpoints, cannot go on from them, and kill their worker after training."""

import pytest

from tests.end_to_end.harness import numbers, write_study

MODEL = """
import os, sys
from torch import nn

class Net(nn.Linear):
    def __init__(self, input_dim, output_dim, fatal_length):
        super().__init__(input_dim, output_dim)
        self.steps, self.fatal_length = 0, fatal_length
        setattr(sys, f"steps_{id(self)}", 0)  # No checkpoint holds what a library's module does.

    def forward(self, x):
        unsaved = getattr(sys, f"steps_{id(self)}")
        if self.training:
            assert unsaved >= self.steps
            self.steps += 1
            setattr(sys, f"steps_{id(self)}", unsaved + 1)
        elif min(unsaved, self.steps) >= 40 and x.shape[1] == self.fatal_length:
            os._exit(1)
        return super().forward(x)
"""


@pytest.fixture(scope="module")
def run(sandbox):
    """One dies as it is validated, and one in its test. Neither dies with weights that it loads."""
    (sandbox.path / "net.py").write_text(MODEL)
    file = write_study(
        sandbox.path,
        learner={"family": "net.py:Net"},
        grid={"learner.args.fatal_length": [3, 8]},
        resources={"checkpoint_seconds": 1e-6, "retries": 1},
        seeds=1,
    )
    return sandbox.cli("run", file).finish(1), numbers(sandbox.path / "results" / "tiny")


def test_saving_the_same_checkpoints_again_earns_no_more_retries(run):
    output, table = run
    assert "starts again" in output
    assert "died on each of 2 tries" in table.error.iloc[0]


def test_a_learner_whose_worker_died_in_its_test_is_tested_again_without_training(run):
    assert run[1].verdict.iloc[1] == "underfit"
