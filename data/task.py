"""The interface between a task and the training loop."""

from functools import partial

import torch
from torch import Tensor, nn

from data.batch import Batch
from data.evaluations import Evaluation, Evaluations, Scope
from data.meters import Meter, SquaredError
from data.regions import EVERYWHERE, Region
from data.streams import Streams
from data.text import Mistake, numbers_as_text
from models import Learner, Output, Shape
from models.kernels.sums import member_mean

EXAMPLE_FEATURES, EXAMPLE_POSITIONS = 2, 256


class Task(nn.Module):
    """A source of batches, with its loss and the way that a learner is tested and scored on it.

    Its state is whatever its seed decided (teachers, a vocabulary), with a leading stack dimension,
    so tasks are stacked and stored as models are. The defaults suit regression.
    """

    input_dim: int
    output_dim: int
    token_centre: float = 0.5
    operands: int = 1  # how many equal parts of a token come before its one-hot operation
    operations: int = 0
    padding: int | None = None  # see `Shape.padding`
    teacher_parameters: int | None = None
    meter: type[Meter] = SquaredError
    shortest = 1  # of the lengths that it has
    finite: bool = False  # whether `sample` draws from a fixed set of training examples
    replayable: bool = True  # whether `sample` and `loss` make the same calls every time

    @property
    def shape(self) -> Shape:
        parts = self.operands, self.operations
        return Shape(self.input_dim, self.output_dim, self.token_centre, *parts, self.padding)

    def sample(
        self, streams: Streams, length: int, count: int, region: Region = EVERYWHERE
    ) -> Batch:
        """Draw `count` sequences with clean labels, for each member of the stack."""
        raise NotImplementedError

    def sample_fresh(self, streams: Streams, length: int, count: int, region: Region) -> Batch:
        """Draw as `sample` does, but not from a fixed set of training sequences."""
        return self.sample(streams, length, count, region)

    def sample_longest(self, streams: Streams, length: int, count: int, region: Region) -> Batch:
        """Draw as `sample_fresh` does, but score the greatest length alone."""
        batch = self.sample_fresh(streams, length, count, region)
        mask = torch.zeros_like(batch.labels[:, :1], dtype=torch.bool)
        mask[:, :, -1] = True
        return batch._replace(mask=mask)

    def sample_step(self, streams: Streams, length: int, count: int, region: Region) -> list[Batch]:
        """Draw the sequences of a training step, in several batches if that saves padding.

        They may have `places`, to leave out positions where nothing is scored.
        """
        return [self.sample(streams, length, count, region)]

    def loss(self, y: Tensor, batch: Batch) -> Tensor:
        """Return each member's loss, as (stack,)."""
        return batch.per_scored(member_mean(batch.scored(y - batch.labels), squared=True))

    def evaluations(self, scope: Scope) -> Evaluations:
        """Test by position, which suits labels that do not depend on the sequence's length."""
        fit = partial(self.sample, region=scope.training_region)
        test = partial(self.sample, region=scope.test_region)
        return Evaluations(
            Evaluation("position", [scope.train_length], fit),
            Evaluation("position", [scope.test_length], test, free_running=True),
        )

    def predict(self, learner: Learner, batch: Batch, free_running: bool) -> Output:
        """Return what the meter scores. `free_running` matters where tokens hold past labels."""
        output: Output = learner(batch.tokens)
        return output

    def example(self, batch: Batch, y: Tensor) -> dict[str, Tensor]:
        """Return what the report draws of the first sequence, as (stack, features, positions)."""
        shown = {"label": batch.labels, "output": y}
        return {k: z[:, :EXAMPLE_FEATURES, :EXAMPLE_POSITIONS, 0].clone() for k, z in shown.items()}

    def mistake(self, batch: Batch, y: Tensor, member: int) -> Mistake | None:
        """Return a sequence that the member gets wrong, in words, if the task has words."""
        return None

    def as_text(self, batch: Batch) -> list[str]:
        """Write the first member's sequences as text, with what is scored in brackets."""
        return numbers_as_text(batch)
