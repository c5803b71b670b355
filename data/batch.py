"""Sequences with their labels."""

from typing import NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    """Sequences, as tensors of (stack, features, time, batch), which may hold integers."""

    tokens: Tensor
    labels: Tensor
    hidden: Tensor | None = None  # the state that the labels were read from
    gap: Tensor | None = None  # the part of the labels that the gap teacher gave
    mask: Tensor | None = None  # one feature, true where a position is scored; by default all are
    # One feature. In a training step, the labels and the mask may cover only these positions.
    places: Tensor | None = None

    def part(self, start: int, end: int) -> "Batch":
        """Return the sequences from `start` to below `end`."""
        return self.picked(slice(start, end))

    def picked(self, sequences: Tensor | slice) -> "Batch":
        """Return the sequences with these numbers."""
        return Batch._make(None if x is None else x[..., sequences] for x in self)

    def scored(self, x: Tensor) -> Tensor:
        """Return x with zeros at the positions that are not scored."""
        return x if self.mask is None else x.where(self.mask, 0)

    def per_scored(self, mean: Tensor) -> Tensor:
        """Turn each member's mean of a `scored` tensor into its mean over the scored positions."""
        if self.mask is None:
            return mean
        return mean * self.mask[0].numel() / self.mask.sum((1, 2, 3)).clamp(min=1)


def shares(batches: list[Batch]) -> list[Tensor | float]:
    """Return the share of each member's scored positions that each batch holds."""
    if len(batches) == 1:
        return [1.0]
    counts = [b.scored(torch.ones_like(b.labels[:, :1])).sum((1, 2, 3)) for b in batches]
    total = torch.stack(counts).sum(0)
    return [count / total for count in counts]
