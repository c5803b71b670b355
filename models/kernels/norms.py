"""Normalizing along the last dimension."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from models.compiler.arrays import Array
from models.compiler.kernel import Kernel, is_compiled
from models.compiler.loops import across, loop, nested, vectors
from models.compiler.values import Variable, Vector, vector

LAYER_EPSILON, UNIT_EPSILON = 1e-5, 1e-6  # under the root: beside a mean square, and beside a sum


def layer_norm(x: Tensor, gain: Tensor, bias: Tensor | None) -> Tensor:
    """Normalize (stack, batch, time, features). The gain and the bias are (stack, features)."""
    size = x.shape[-1]
    if is_compiled(x, gain, bias):
        weights = (w if w is None else w.expand(len(x), size) for w in (gain, bias))
        fused: Tensor = _Norm.apply(x, *weights, size * LAYER_EPSILON, size**0.5, True)
        return fused
    y = functional.layer_norm(x, [size], eps=LAYER_EPSILON) * gain[:, None, None]
    return y if bias is None else y + bias[:, None, None]


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    """Divide (stack, ..., features) by its root mean square. The gain is (stack, features)."""
    size = x.shape[-1]
    if is_compiled(x, gain):
        gains = gain.expand(len(x), size)
        fused: Tensor = _Norm.apply(x, gains, None, size * LAYER_EPSILON, size**0.5, False)
        return fused
    scale = ((x * x).mean(-1, keepdim=True) + LAYER_EPSILON).rsqrt()
    return x * scale * gain.view(len(gain), *[1] * (x.ndim - 2), size)


def with_length(x: Tensor, length: float = 1.0) -> Tensor:
    """Scale each vector along the last dimension to that length."""
    if is_compiled(x):
        fused: Tensor = _Norm.apply(x, None, None, UNIT_EPSILON, length, False)
        return fused
    return x * (((x * x).sum(-1, keepdim=True) + UNIT_EPSILON).rsqrt() * length)


class _Norm(torch.autograd.Function):
    """y = length · gain ⊙ z + bias, where z = c / √(|c|² + ε), and c is x, perhaps centred."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        gain: Tensor | None,
        bias: Tensor | None,
        epsilon: float,
        length: float,
        centred: bool,
    ) -> Tensor:
        y, statistics = x.new_empty(x.shape), x.new_empty(*x.shape[:-1], 2)
        _forward(y, statistics, x, gain, bias, epsilon, length, centred=centred)
        ctx.save_for_backward(x, statistics, gain, bias)
        ctx.length, ctx.centred = length, centred
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_y: Tensor) -> Any:
        x, statistics, gain, bias = ctx.saved_tensors
        to = [z if z is None else x.new_empty(z.shape) for z in (x, gain, bias)]
        _backward(*to, to_y, statistics, x, gain, ctx.length, centred=ctx.centred)
        return *to, None, None, None


@Kernel
def _forward(
    y: Array,
    statistics: Array,
    x: Array,
    gain: Array | None,
    bias: Array | None,
    epsilon: Vector,
    length: Vector,
    *,
    centred: bool,
) -> None:
    *outer, size = x.shape
    share = 1 / vector(size)
    for row in nested(outer):
        total, squares = Variable(), Variable()
        for part in vectors(size) if centred else ():
            total += x[*row, part]
        mean = across(total) * share if centred else vector(0)
        for part in vectors(size):
            c = part.only(x[*row, part] - mean)
            squares += c * c
        scale = 1 / (across(squares) + epsilon).sqrt()
        statistics[*row, 0], statistics[*row, 1] = mean, scale
        for part in vectors(size):
            z = (x[*row, part] - mean) * (scale * length)
            z = z * gain[row[0], part] if gain else z
            y[*row, part] = z + bias[row[0], part] if bias else z


@Kernel
def _backward(
    to_x: Array,
    to_gain: Array | None,
    to_bias: Array | None,
    to_y: Array,
    statistics: Array,
    x: Array,
    gain: Array | None,
    length: Vector,
    *,
    centred: bool,
) -> None:
    members, *outer, size = x.shape
    share = 1 / vector(size)
    for member in loop(members):
        for accumulated in filter(None, (to_gain, to_bias)):
            for part in vectors(size):
                accumulated[member, part] = 0.0
        for rest in nested(outer):
            row = member, *rest
            mean, scale = statistics[*row, 0], statistics[*row, 1]
            total, along = Variable(), Variable()
            for part in vectors(size):
                z, g = (x[*row, part] - mean) * scale, to_y[*row, part]
                if to_bias:
                    to_bias[member, part] += g
                if to_gain and gain:
                    to_gain[member, part] += g * (z * length)
                    g = g * gain[member, part]
                total += g
                along += g * z
            shift, slope = across(total) * share if centred else 0.0, across(along)
            for part in vectors(size):
                z, g = (x[*row, part] - mean) * scale, to_y[*row, part]
                g = g * gain[member, part] if gain else g
                to_x[*row, part] = (g - shift - z * slope) * (scale * length)
