"""The interface between a task and the training loop."""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from data.meters import Meter, SquaredError
from data.regions import EVERYWHERE, Region
from data.streams import Streams
from models import Learner, Output
from models.kernels import mean_square


class Batch(NamedTuple):
    """Each is (stack, features, time, batch)."""

    tokens: Tensor
    labels: Tensor
    hidden: Tensor | None = None  # the state that the labels were read from
    gap: Tensor | None = None  # the part of the labels that the gap teacher gave


class Task(nn.Module):
    """Samples batches, gives the loss, and says how a learner is scored.

    Its state is whatever its seed decided (teachers, a vocabulary), with a leading stack
    dimension, so tasks are stacked and stored as models are. The defaults suit regression.
    """

    input_dim: int
    output_dim: int
    token_centre: float = 0.5
    teacher_parameters: int | None = None
    meter: ClassVar[type[Meter]] = SquaredError

    def sample(
        self, streams: Streams, length: int, count: int, region: Region = EVERYWHERE
    ) -> Batch:
        """`count` sequences with clean labels, for each member of the stack."""
        raise NotImplementedError

    def loss(self, y: Tensor, labels: Tensor) -> Tensor:
        """(stack,)."""
        return mean_square(y - labels)

    def predict(self, learner: Learner, batch: Batch, free_running: bool) -> Output:
        """What the meter scores. `free_running` matters to tasks whose tokens hold past labels."""
        output: Output = learner(batch.tokens)
        return output
