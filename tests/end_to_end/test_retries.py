"""A trial that saves checkpoints, cannot go on from them, and kills its worker in its test."""

from tests.end_to_end.harness import numbers, write_study

MODEL = """
import os, sys
from torch import nn

class Net(nn.Linear):
    def __init__(self, input_dim, output_dim):
        super().__init__(input_dim, output_dim)
        self.steps, self.unsaved = 0, []

    def forward(self, x):
        if self.training:
            self.unsaved += [1] * (self.steps == 0)
            self.steps += self.unsaved[0]
        elif self.steps >= 40 and x.shape[1] == 8 and "default_worker" in sys.argv[0]:
            os._exit(1)
        return super().forward(x)
"""


def test_saving_the_same_checkpoints_again_earns_no_more_retries(sandbox):
    (sandbox.path / "net.py").write_text(MODEL)
    resources = {"checkpoint_seconds": 1e-6, "retries": 1}
    file = write_study(sandbox.path, learner={"family": "net.py:Net"}, resources=resources, seeds=1)
    assert "starts again" in sandbox.cli("run", file).finish(1)
    assert "died on each of 2 tries" in numbers(sandbox.path / "results" / "tiny").error.iloc[0]
