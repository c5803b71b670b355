"""Finite hypothesis classes: every weight takes one of finitely many values."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from models.ssm import StateSpace

SHRINK = 0.98  # per attempt, of a Λ that rounding made unstable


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
            if isinstance(module, StateSpace):
                # Rounded, Λ is not orthogonal, and one eigenvalue above 1 would swamp the labels.
                Lambda = module.Lambda.weight
                while torch.linalg.eigvals(self.nearest(Lambda)).abs().max() > 1:
                    Lambda.mul_(SHRINK)
        for weights in teacher.parameters():
            weights.copy_(self.nearest(weights))
