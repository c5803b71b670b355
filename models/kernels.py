"""Faster routes to ordinary operations, for small tensors on a CPU."""

from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from models.invariant import apply_padded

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


@cache
def _has_fast_tanh() -> bool:
    """Return whether torch's tanh is MKL's on Intel. It is several times slower elsewhere."""
    info = Path("/proc/cpuinfo")
    return torch.backends.mkl.is_available() and info.exists() and "Intel" in info.read_text()


def tanh(x: Tensor) -> Tensor:
    """Return tanh x, as 2σ(2x) - 1 where that is faster. The two are within 2e-7."""
    if x.is_cpu and not _has_fast_tanh():
        return apply_padded(_Tanh.apply, x)
    return torch.tanh(x)


class _MeanSquare(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        norm: Tensor = torch.linalg.vector_norm(x.flatten(1), dim=1)
        return norm.square_() / x[0].numel()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x,) = ctx.saved_tensors
        return x * (grad * (2 / x[0].numel())).view(-1, *[1] * (x.ndim - 1))


def mean_square(x: Tensor) -> Tensor:
    """Return each member's mean square as (stack,), in one pass over x each way."""
    mean: Tensor = _MeanSquare.apply(x)
    return mean


class _LaggedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor) -> Tensor:
        ctx.save_for_backward(x, w)
        y = x * w[:, None, :1]
        for lag in range(1, min(w.shape[1], x.shape[2])):
            y[:, :, lag:].addcmul_(x[:, :, :-lag], w[:, None, None, lag])
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, w = ctx.saved_tensors
        to_x, to_w = grad * w[:, None, :1], torch.zeros_like(w)
        to_w[:, 0] = (grad * x).sum((1, 2))
        for lag in range(1, min(w.shape[1], x.shape[2])):
            to_x[:, :, :-lag].addcmul_(grad[:, :, lag:], w[:, None, None, lag])
            to_w[:, lag] = (grad[:, :, lag:] * x[:, :, :-lag]).sum((1, 2))
        return to_x, to_w


def lagged_sum(x: Tensor, w: Tensor) -> Tensor:
    """Return Σ_lag w_lag ⊙ x_{t-lag}.

    x is (stack, batch, time, features), and w is (stack, lags, features).
    """
    y: Tensor = _LaggedSum.apply(x, w)
    return y


def prefix_sum(x: Tensor) -> Tensor:
    """Return the running sum over time of (..., time, batch)."""
    length = x.shape[-2]
    if length > SHORT or not x.is_cpu:
        return x.cumsum(-2)
    return x.new_ones(length, length).tril() @ x
