"""Faster routes to two ordinary operations, for small tensors on a CPU."""

from typing import Any

import torch
from torch import Tensor

SHORT = 16  # up to this length, the routes for short sequences win


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        y = torch.add(x, x).sigmoid_().mul_(2).sub_(1)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return torch.ops.aten.tanh_backward(grad, *ctx.saved_tensors)


def tanh(x: Tensor) -> Tensor:
    """tanh x = 2σ(2x) - 1, within 2e-7: torch's sigmoid is far faster than its tanh on a CPU."""
    y: Tensor = _Tanh.apply(x) if x.is_cpu else torch.tanh(x)
    return y


def prefix_sum(x: Tensor) -> Tensor:
    """The running sum over time of (..., time, batch)."""
    length = x.shape[-2]
    if length > SHORT or not x.is_cpu:
        return x.cumsum(-2)
    return x.new_ones(length, length).tril() @ x
