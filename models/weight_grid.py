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

    def nearest(self, weights: Tensor) -> Tensor:
        most = int(self.limit / self.step + 1e-9)
        return (weights / self.step).round().clamp(-most, most) * self.step

    @torch.no_grad()
    def round_teacher(self, teacher: nn.Module) -> None:
        for module in teacher.modules():
            if isinstance(module, Drawn):
                module.before_rounding(self.nearest)
        for weights in teacher.parameters():
            weights.copy_(self.nearest(weights))
