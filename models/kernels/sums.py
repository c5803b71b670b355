"""Sums over some of a tensor's dimensions."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.compiler.arrays import Array
from models.compiler.kernel import Kernel, is_compiled
from models.compiler.loops import Lanes, across, added, loop, masked_vectors, nested
from models.compiler.values import Variable, code

ROWS = 4  # This many partial sums run side by side, so that none waits for its last term.
LONG_ROW = 64  # From this size on, a sum along a row fills its vectors.


def sum_like(gradient: Tensor, shape: torch.Size) -> Tensor:
    """Sum a compiled kernel's gradient over the dimensions along which its input was broadcast."""
    if gradient.shape == shape:
        return gradient
    stack, size, total = len(gradient), gradient.shape[-1], gradient.new_empty(shape)
    if shape == (stack, *[1] * (gradient.ndim - 2), size):
        _add_rows(total.view(stack, size), gradient.reshape(stack, -1, size))
    elif shape == (*gradient.shape[:-1], 1) and size >= LONG_ROW:
        _add_along(total, gradient, squared=False)
    else:
        return gradient.sum_to_size(shape)
    return total


@Kernel
def _add_rows(total: Array, x: Array) -> None:
    members, rows, size = x.shape
    whole = rows // ROWS * ROWS
    for member in loop(members):
        for part in masked_vectors(size):
            sums = [Variable() for _ in range(ROWS)]
            for top in loop(whole, step=ROWS):
                for i, partial in enumerate(sums):
                    partial += x[member, top + i, part]
            for row in loop(rows, whole):
                sums[0] += x[member, row, part]
            total[member, part] = added(sums)


@Kernel
def _add_along(total: Array, x: Array, *, squared: bool) -> None:
    (*outer, size), lanes = x.shape, code().lanes
    for row in nested(outer):
        sums = [Variable() for _ in range(ROWS)]
        for start in loop(size, step=ROWS * lanes):
            for i, partial in enumerate(sums):
                term = x[*row, Lanes.up_to(size, start + i * lanes)]
                partial += term * term if squared else term
        total[*row, 0] = across(added(sums))


class _Mean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, squared: bool) -> Tensor:
        ctx.save_for_backward(x)
        ctx.squared = squared
        _add_along(total := x.new_empty(len(x), 1), x.reshape(len(x), -1), squared=squared)
        return total[:, 0] / x[0].numel()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_mean: Tensor) -> Any:
        (x,) = ctx.saved_tensors
        share = (to_mean * ((1 + ctx.squared) / x[0].numel())).view(-1, *[1] * (x.ndim - 1))
        return x * share if ctx.squared else share.expand(x.shape), None


def member_mean(x: Tensor, squared: bool = False) -> Tensor:
    """Return each member's mean, or its mean square, as (stack,)."""
    if is_compiled(x):
        fused: Tensor = _Mean.apply(x, squared)
        return fused
    return (x.square() if squared else x).flatten(1).mean(1)
