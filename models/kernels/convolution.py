"""The short causal convolution of each feature alone."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.compiler.arrays import Array
from models.compiler.kernel import Kernel, is_compiled
from models.compiler.loops import backwards, dot, loop, vectors
from models.compiler.values import Variable, Vector, vector


def lagged_sum(x: Tensor, w: Tensor) -> Tensor:
    """Return Σ_lag w_lag ⊙ x_{t-lag}.

    x is (stack, batch, time, features), and w is (stack, lags, features).
    """
    if is_compiled(x, w):
        fused: Tensor = _LaggedSum.apply(x, w.expand(len(x), -1, x.shape[3]))
        return fused
    y = x * w[:, None, :1]
    for lag in range(1, min(w.shape[1], x.shape[2])):
        y[:, :, lag:].addcmul_(x[:, :, :-lag], w[:, None, None, lag])
    return y


class _LaggedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor) -> Tensor:
        ctx.save_for_backward(x, w)
        _forward(y := x.new_empty(x.shape), x, w, lags=w.shape[1])
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_y: Tensor) -> Any:
        x, w = ctx.saved_tensors
        to_x, to_w = x.new_empty(x.shape), w.new_empty(w.shape)
        _backward(to_x, to_w, to_y, x, w, lags=w.shape[1])
        return to_x, to_w


def _push(window: list[Variable], newest: Vector) -> None:
    for slot, value in zip(window, [newest, *map(vector, window[:-1])], strict=True):
        slot.set(value)


@Kernel
def _forward(y: Array, x: Array, w: Array, *, lags: int) -> None:
    members, count, length, size = x.shape
    for member in loop(members):
        for sequence in loop(count):
            for part in vectors(size):
                weights = [w[member, lag, part] for lag in range(lags)]
                past = [Variable() for _ in range(lags)]
                for t in loop(length):
                    _push(past, x[member, sequence, t, part])
                    y[member, sequence, t, part] = dot(past, weights)


@Kernel
def _backward(to_x: Array, to_w: Array, to_y: Array, x: Array, w: Array, *, lags: int) -> None:
    members, count, length, size = x.shape
    for member in loop(members):
        for part in vectors(size):
            weights = [w[member, lag, part] for lag in range(lags)]
            totals = [Variable() for _ in range(lags)]
            for sequence in loop(count):
                future = [Variable() for _ in range(lags)]
                for t in backwards(length):
                    _push(future, to_y[member, sequence, t, part])
                    to_x[member, sequence, t, part] = dot(future, weights)
                    now = x[member, sequence, t, part]
                    for total, later in zip(totals, future, strict=True):
                        total += now * later
            for lag, total in enumerate(totals):
                to_w[member, lag, part] = total
