"""Scoring outputs position by position, over many batches, in float64."""

from typing import ClassVar

import torch
from torch import Tensor

Curves = dict[str, Tensor]  # each (stack, time)


class Meter:
    """Gives two curves at least: the learner's `error`, and the `baseline` error of the best guess
    that ignores the input. Their ratio is the normalized error, which is all that verdicts read.
    """

    metric: ClassVar[str]  # what `error` is

    def add(self, y: Tensor, labels: Tensor, gap: Tensor | None) -> None:
        raise NotImplementedError

    def curves(self) -> Curves:
        raise NotImplementedError


class Variance:
    """Across sequences, averaged over features."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, x: Tensor) -> None:
        if self.count == 0:
            # Sums about one of the values, as the variance may be 1e-16 of the squared mean.
            self.origin = x[..., :1].double()
            self.sum = self.squares = torch.zeros((), dtype=torch.float64)
        x = x - self.origin
        self.count += x.shape[-1]
        self.sum = self.sum + x.sum(-1)
        self.squares = self.squares + x.square_().sum(-1)

    def value(self) -> Tensor:
        return (self.squares / self.count - (self.sum / self.count).square()).mean(1)


def label_variance(labels: Tensor) -> Tensor:
    """(stack,): the variance across sequences, averaged over features and positions."""
    variance = Variance()
    variance.add(labels)
    return variance.value().mean(1).to(labels.dtype)


class SquaredError(Meter):
    metric = "mse"

    def __init__(self) -> None:
        self.squares = torch.zeros((), dtype=torch.float64)
        self.labels, self.gap = Variance(), Variance()

    def add(self, y: Tensor, labels: Tensor, gap: Tensor | None) -> None:
        self.squares = self.squares + y.to(torch.float64, copy=True).sub_(labels).square_().sum(-1)
        self.labels.add(labels)
        if gap is not None:
            self.gap.add(gap)

    def curves(self) -> Curves:
        error = self.squares.mean(1) / self.labels.count
        # A state that overflows gives inf - inf further on. That is an infinite error, not a gap.
        curves = {"error": error.nan_to_num(torch.inf, torch.inf), "baseline": self.labels.value()}
        if self.gap.count:
            curves["gap_share"] = self.gap.value() / curves["baseline"]
        return curves


class PixelError(SquaredError):
    """Also gives the error of a blank image."""

    def __init__(self) -> None:
        super().__init__()
        self.ink = torch.zeros((), dtype=torch.float64)

    def add(self, y: Tensor, labels: Tensor, gap: Tensor | None) -> None:
        super().add(y, labels, gap)
        self.ink = self.ink + labels.double().square().sum(-1).mean(1)

    def curves(self) -> Curves:
        return super().curves() | {"blank_mse": self.ink / self.labels.count}


class Accuracy(Meter):
    """Outputs score the classes. Chance is the share of the commonest label at that position."""

    metric = "error_rate"

    def __init__(self) -> None:
        self.right = self.counts = torch.zeros((), dtype=torch.float64)

    def add(self, y: Tensor, labels: Tensor, gap: Tensor | None) -> None:
        best, guess = y.max(1, keepdim=True)
        classes = torch.arange(y.shape[1], device=y.device).view(-1, 1, 1)
        self.right = self.right + ((guess == labels) & best.isfinite()).double().sum((1, 3))
        self.counts = self.counts + (labels == classes).double().sum(3)

    def curves(self) -> Curves:
        total = self.counts.sum(1)
        accuracy, chance = self.right / total, self.counts.amax(1) / total
        return {
            "error": 1 - accuracy,
            "baseline": 1 - chance,
            "accuracy": accuracy,
            "chance": chance,
        }
