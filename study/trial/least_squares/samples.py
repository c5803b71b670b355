"""Draws of one member's training data, for the equations of a sketch and for judging a fit."""

from torch import Tensor

from data import Batch, Streams, Task
from data.meters import label_variance
from data.training_data import TrainingSet
from study.settings.estimates import FINISH_CHUNK
from study.trial.state import State

REFERENCE_SEQUENCES = 512  # where the data are endless
Rows = list[tuple[Batch, Tensor]]  # sequences, each with a direction of ±1 among its residuals


def random_signs(streams: Streams, *shape: int) -> Tensor:
    return streams.uniform(*shape).round_().mul_(2).sub_(1)


def variance_of(batch: Batch) -> float:
    """Return the label variance that normalizes errors, or 1 if the labels are constant."""
    return float(label_variance(batch.scored(batch.labels))) or 1.0


class Samples:
    """Draws of a member's training data. Labels keep their noise.

    A finite set is never left, unless `endless` is set. Each draw has a stream of its own, so that
    a checkpoint need not hold any.
    """

    def __init__(self, state: State, member: int, task: Task, endless: bool = False) -> None:
        self.state, self.spec, self.task = state, state.specs[member], task
        self.finite: Batch | None = None
        finite = self.spec.data.train_size and not endless
        if finite and isinstance(source := state.training_data, TrainingSet):
            self.finite = Batch._make(None if x is None else x[member, None] for x in source.all)

    def reference(self) -> list[Batch]:
        """Return the sequences that judge every step and attempt. A finite set serves whole."""
        if self.finite is None:
            return self.draw("yardstick", REFERENCE_SEQUENCES)
        starts = range(0, self.finite.tokens.shape[3], FINISH_CHUNK)
        return [self.finite.part(start, start + FINISH_CHUNK) for start in starts]

    def rows(self, name: str, count: int, features: int) -> Rows:
        """Return `count` rows of a sketch, whose residuals have that many features."""
        streams = self.state.streams(f"directions of {name}", [self.spec.seed])
        batches = self.draw(name, count)
        return [(x, random_signs(streams, features, *x.labels.shape[2:])) for x in batches]

    def draw(self, name: str, count: int) -> list[Batch]:
        counts = [min(FINISH_CHUNK, count - start) for start in range(0, count, FINISH_CHUNK)]
        if self.finite is None:
            source = self.state.training_stream(self.task, [self.spec], f" for {name}")
            return list(map(source.next, counts))
        streams = self.state.streams(f"picks of {name}", [self.spec.seed])
        size = self.finite.tokens.shape[3]
        return [self.finite.picked(streams.integers(size, n)[0]) for n in counts]
