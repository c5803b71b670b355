"""Finite hypothesis classes: every weight takes one of finitely many values."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from models.layers import Drawn


@dataclass(frozen=True)
class WeightGrid:
    """The multiples of `step` within ±`limit`."""

    step: float
    limit: float

    @property
    def most(self) -> int:
        """Return the number of steps from zero to the largest value."""
        return int(self.limit / self.step + 1e-9)

    def values(self) -> Tensor:
        """Return the values in float32, as `nearest` gives them to a teacher."""
        return torch.arange(-self.most, self.most + 1, dtype=torch.float32) * self.step

    def nearest(self, weights: Tensor) -> Tensor:
        return (weights / self.step).round().clamp(-self.most, self.most) * self.step

    @torch.no_grad()
    def round_teacher(self, teacher: nn.Module) -> None:
        for module in teacher.modules():
            if isinstance(module, Drawn):
                module.before_rounding(self.nearest)
        for weights in teacher.parameters():
            weights.copy_(self.nearest(weights))
