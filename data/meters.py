"""Scoring outputs position by position, over many batches, in float64."""

from typing import ClassVar

import torch
from torch import Tensor

from data.batch import Batch

Curves = dict[str, Tensor]  # each (stack, time)


def _zero() -> Tensor:
    return torch.zeros((), dtype=torch.float64)


def _count(batch: Batch) -> Tensor:
    """Count the sequences in which each position is scored, as (stack, time)."""
    return batch.scored(torch.ones_like(batch.labels[:, :1], dtype=torch.float64)).sum((1, 3))


class Meter:
    """An accumulator of scores, which gives the curves `error` and `baseline` at least.

    The baseline is the error of the best guess that ignores the input. The ratio of the two is the
    normalized error, which is all that verdicts read. At a position that was never scored, the
    curves hold no meaningful value.
    """

    metric: ClassVar[str]  # what `error` is

    def __init__(self) -> None:
        self.count = _zero()  # by member and position, once a batch has been added

    def add(self, y: Tensor, batch: Batch) -> None:
        self.count = self.count + _count(batch)

    def curves(self) -> Curves:
        raise NotImplementedError

    def pooled(self) -> dict[str, Tensor]:
        """Sum each curve to (stack,), weighing a position by how often it was scored.

        The weights have a mean of 1, so without a mask this is the plain sum.
        """
        weights = self.count / self.count.mean(1, keepdim=True)
        return {k: (x * weights).where(weights > 0, 0).sum(1) for k, x in self.curves().items()}


class Variance:
    """A running variance across sequences, averaged over features."""

    def __init__(self) -> None:
        self.origin: Tensor | None = None
        self.count = self.sum = self.squares = _zero()

    def add(self, x: Tensor, batch: Batch) -> None:
        """Add the values of x at the positions that the batch scores."""
        if self.origin is None:
            # One sample is subtracted from all before summing. The variance may be 1e-16 of the
            # squared mean, and would otherwise be lost to rounding.
            self.origin = batch.scored(x)[..., :1].double()
        x = batch.scored(x - self.origin)
        self.count = self.count + _count(batch).unsqueeze(1)
        self.sum = self.sum + x.sum(-1)
        self.squares = self.squares + x.square_().sum(-1)

    def value(self) -> Tensor:
        return (self.squares / self.count - (self.sum / self.count).square()).mean(1)


def label_variance(labels: Tensor) -> Tensor:
    """Return each member's variance across sequences, averaged over features and positions."""
    variance = Variance()
    variance.add(labels, Batch(labels, labels))
    return variance.value().mean(1).to(labels.dtype)


class SquaredError(Meter):
    metric = "mse"

    def __init__(self) -> None:
        super().__init__()
        self.squares, self.labels = _zero(), Variance()

    def add(self, y: Tensor, batch: Batch) -> None:
        super().add(y, batch)
        errors = batch.scored(y.to(torch.float64, copy=True).sub_(batch.labels))
        self.squares = self.squares + errors.square_().sum(-1)
        self.labels.add(batch.labels, batch)

    def curves(self) -> Curves:
        error = self.squares.mean(1) / self.count
        # A state that overflows gives inf - inf further on. That NaN stands for an infinite error.
        return {"error": error.nan_to_num(torch.inf, torch.inf), "baseline": self.labels.value()}


def right_tokens(y: Tensor, batch: Batch) -> Tensor:
    """Return where the highest score is finite and belongs to the label."""
    best, guess = y.max(1, keepdim=True)
    return (guess == batch.labels) & best.isfinite()


class Accuracy(Meter):
    """A meter for classes. Chance is the share of the commonest label at each position."""

    metric = "error_rate"

    def __init__(self) -> None:
        super().__init__()
        self.right = self.by_class = _zero()

    def add(self, y: Tensor, batch: Batch) -> None:
        super().add(y, batch)
        classes = torch.arange(y.shape[1], device=y.device).view(-1, 1, 1)
        right = right_tokens(y, batch)
        self.right = self.right + batch.scored(right.double()).sum((1, 3))
        self.by_class = self.by_class + batch.scored((batch.labels == classes).double()).sum(3)

    def curves(self) -> Curves:
        accuracy, chance = self.right / self.count, self.by_class.amax(1) / self.count
        return {
            "error": 1 - accuracy,
            "baseline": 1 - chance,
            "accuracy": accuracy,
            "chance": chance,
            "sequences": self.count,
        }
