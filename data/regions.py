"""The regions of [0,1]^n that tokens come from: all of it, or those of the composition split.

A region constrains the first T tokens of each coordinate, independently of the other coordinates.
Later tokens are uniform.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from data.streams import Streams

# Standard deviations of spare draws. Too few are accepted less than once in 1e15 batches.
MARGIN = 8
CORNER = 0.25


class Region:
    """The whole of [0,1]^n."""

    def draw(self, streams: Streams, dim: int, length: int, count: int) -> Tensor:
        """Draw (stack, dim, length, count). A longer draw from one stream extends a shorter one."""
        return streams.uniform(length, dim, count).transpose(1, 2).contiguous()


EVERYWHERE = Region()
UNSEEN = Region()  # The same, for the test: a task with a finite source takes its held-out part.


@dataclass(frozen=True)
class Constrained(Region):
    T: int

    def draw(self, streams: Streams, dim: int, length: int, count: int) -> Tensor:
        x = self.coordinates(streams, dim * count).view(-1, self.T, dim, count).transpose(1, 2)
        if length <= self.T:
            return x[:, :, :length].contiguous()
        return torch.cat([x, super().draw(streams, dim, length - self.T, count)], dim=2)

    def coordinates(self, streams: Streams, count: int) -> Tensor:
        """Draw independent runs of one coordinate, as (stack, T, count)."""
        raise NotImplementedError


@dataclass(frozen=True)
class Band(Constrained):
    """The region where |Σ_{j≤T} (x_j - 0.5)| ≤ `width` in each coordinate or, if `outside`, none.

    `share` is the chance that a uniform coordinate qualifies. Knowing it, one draw of a fixed size
    suffices, so a GPU never has to tell the host how many were accepted.
    """

    width: float
    share: float
    outside: bool = False

    def coordinates(self, streams: Streams, count: int) -> Tensor:
        def accepted(u: Tensor) -> Tensor:
            qualifies = ((u.sum(1) - self.T / 2).abs() <= self.width) != self.outside
            first = torch.stack([torch.nonzero_static(row, size=count) for row in qualifies]).mT
            # Had too few qualified, the index would hold -1, which gather refuses.
            return u.gather(2, first.expand(-1, self.T, -1))

        enough = count + MARGIN * math.sqrt(count * (1 - self.share)) + MARGIN**2
        return streams.uniform(self.T, math.ceil(enough / self.share), then=accepted)


class Corners(Constrained):
    """The region where each coordinate stays in [0, 0.25] or stays in [0.75, 1]."""

    def coordinates(self, streams: Streams, count: int) -> Tensor:
        u = streams.uniform(self.T + 1, count)
        return u[:, 1:] * CORNER + (u[:, :1] < 0.5) * (1 - CORNER)
