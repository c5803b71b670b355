"""The short causal convolution of each feature alone."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.compiler.arrays import Array
from models.compiler.kernel import Kernel, is_compiled
from models.compiler.loops import backwards, dot, loop, vectors
from models.compiler.values import Variable, Vector, vector


def lagged_sum(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return Σ_lag w_lag ⊙ x_{t-lag}, plus any bias.

    x is (stack, batch, time, features), w is (stack, lags, features), and the bias has no lags.
    """
    if is_compiled(x, w, bias):
        bias = bias if bias is None else bias.expand(len(x), x.shape[3])
        fused: Tensor = _LaggedSum.apply(x, w.expand(len(x), -1, x.shape[3]), bias)
        return fused
    y = x * w[:, None, :1]
    for lag in range(1, min(w.shape[1], x.shape[2])):
        y[:, :, lag:].addcmul_(x[:, :, :-lag], w[:, None, None, lag])
    return y if bias is None else y + bias[:, None, None]


class _LaggedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, w, bias)
        _forward(y := x.new_empty(x.shape), x, w, bias, lags=w.shape[1])
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_y: Tensor) -> Any:
        x, w, _ = inputs = ctx.saved_tensors
        gradients = [z if z is None else z.new_empty(z.shape) for z in inputs]
        _backward(*gradients, to_y, x, w, lags=w.shape[1])
        return tuple(gradients)


def _push(window: list[Variable], newest: Vector) -> None:
    for slot, value in zip(window, [newest, *map(vector, window[:-1])], strict=True):
        slot.set(value)


@Kernel
def _forward(y: Array, x: Array, w: Array, bias: Array | None, *, lags: int) -> None:
    members, count, length, size = x.shape
    for member in loop(members):
        for sequence in loop(count):
            for part in vectors(size):
                weights = [w[member, lag, part] for lag in range(lags)]
                past = [Variable() for _ in range(lags)]
                shift = bias[member, part] if bias else None
                for t in loop(length):
                    _push(past, x[member, sequence, t, part])
                    total = dot(past, weights)
                    y[member, sequence, t, part] = total if shift is None else total + shift


@Kernel
def _backward(
    to_x: Array, to_w: Array, to_bias: Array | None, to_y: Array, x: Array, w: Array, *, lags: int
) -> None:
    members, count, length, size = x.shape
    for member in loop(members):
        for part in vectors(size):
            weights = [w[member, lag, part] for lag in range(lags)]
            totals, summed = [Variable() for _ in range(lags)], Variable()
            for sequence in loop(count):
                future = [Variable() for _ in range(lags)]
                for t in backwards(length):
                    _push(future, to_y[member, sequence, t, part])
                    to_x[member, sequence, t, part] = dot(future, weights)
                    now = x[member, sequence, t, part]
                    for total, later in zip(totals, future, strict=True):
                        total += now * later
                    if to_bias:
                        summed += future[0]
            for lag, total in enumerate(totals):
                to_w[member, lag, part] = total
            if to_bias:
                to_bias[member, part] = summed
