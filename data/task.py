"""The interface between a task and the training loop."""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from data.meters import Meter, SquaredError
from data.regions import EVERYWHERE, Region
from data.streams import Streams
from models import Learner, Output
from models.kernels import mean_square

EXAMPLE_FEATURES, EXAMPLE_POSITIONS = 2, 256


class Batch(NamedTuple):
    """Each is (stack, features, time, batch)."""

    tokens: Tensor
    labels: Tensor
    hidden: Tensor | None = None  # the state that the labels were read from
    gap: Tensor | None = None  # the part of the labels that the gap teacher gave
    operation: Tensor | None = None  # the one that each step applies, one-hot


class Task(nn.Module):
    """Samples batches, gives the loss, and says how a learner is scored.

    Its state is whatever its seed decided (teachers, a vocabulary), with a leading stack
    dimension, so tasks are stacked and stored as models are. The defaults suit regression.
    """

    input_dim: int
    output_dim: int
    token_centre: float = 0.5
    operands: int = 1  # of equal size, in a token that ends in an operation
    operations: int = 0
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

    def example(self, batch: Batch, y: Tensor) -> dict[str, Tensor]:
        """What the report draws of the first sequence: each (stack, features, positions)."""
        shown = {"label": batch.labels, "output": y}
        return {k: z[:, :EXAMPLE_FEATURES, :EXAMPLE_POSITIONS, 0].clone() for k, z in shown.items()}
