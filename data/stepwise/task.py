"""The base of the stepwise tasks."""

import torch
from torch import Tensor

from data.batch import Batch
from data.task import Task
from models import Learner, Output


class Stepwise(Task):
    """A task whose token is the true y_{t-1}, any further operand, and the operation, one-hot.

    Training and the fit are single steps from the true y_{t-1}. The test is free-running: from the
    second step on, the learner's own last output takes its place.
    """

    def read(self, y: Tensor) -> Tensor:
        """Map a learner's output to the scale of the labels."""
        return y

    def one_hot(self, operation: Tensor) -> Tensor:
        each = torch.arange(self.operations, device=operation.device).view(-1, 1, 1)
        return (operation == each).float()

    def predict(self, learner: Learner, batch: Batch, free_running: bool) -> Output:
        if not free_running:
            output: Output = learner(batch.tokens)
            return output._replace(y=self.read(output.y))
        tokens, steps = batch.tokens.clone(), list[Output]()
        for t in range(tokens.shape[2]):
            if steps:
                tokens[:, : self.output_dim, t] = steps[-1].y
            output = learner(tokens[:, :, t if learner.memoryless else 0 : t + 1])
            hidden, trace = (_last(x) for x in (output.hidden, output.trace))
            steps.append(Output(self.read(output.y[:, :, -1]), hidden, trace=trace))
        return Output._make(
            None if x[0] is None else torch.stack(x, 2) for x in zip(*steps, strict=True)
        )


def _last(x: Tensor | None) -> Tensor | None:
    """Copy the last position of x, so that the earlier ones can be freed."""
    return None if x is None else x[:, :, -1].clone()
