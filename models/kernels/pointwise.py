"""Elementwise formulas, each of which runs as one pass over memory, and its gradient as another.

A formula is a function of tensors that uses only arithmetic and models/kernels/activations.py. It
is its own plain equation: the same code runs on tensors, and writes the kernels.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, wraps
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.compiler.arrays import Array
from models.compiler.derivatives import pull_back
from models.compiler.kernel import Kernel, Launch, is_compiled
from models.compiler.loops import nested, vectors
from models.kernels.sums import sum_like

Formula = Callable[..., Any]  # It returns one value, or a tuple of them.
DIMENSIONS = 3  # Fewer are padded, so that one compiled kernel serves them all.


def pointwise(formula: Formula) -> Callable[..., Tensor]:
    """Fuse a formula with one result. Its first argument must have the result's shape."""

    @wraps(formula)
    def fused(*inputs: Tensor) -> Tensor:
        y: Tensor = differentiable(formula, *inputs) if is_compiled(*inputs) else formula(*inputs)
        return y

    return fused


def update(outputs: Sequence[Tensor], formula: Formula, *inputs: Tensor | float) -> None:
    """Write a formula's results into tensors, which may also be inputs. There is no gradient."""
    if is_compiled(*outputs, *(x for x in inputs if isinstance(x, Tensor))):
        prepare(outputs, formula, *inputs).run()
        return
    for output, result in zip(outputs, _as_tuple(formula(*inputs)), strict=True):
        output.copy_(result)


def prepare(outputs: Sequence[Tensor], formula: Formula, *inputs: Tensor | float) -> Launch:
    operands = aligned([*outputs, *inputs])
    return _each.prepare(operands[: len(outputs)], operands[len(outputs) :], formula=formula)


def aligned(operands: list[Any]) -> list[Any]:
    """View tensors in one shape, which runs along the first's memory in as few loops as it can."""
    shape, views = operands[0].shape, list(operands)
    tensors = {i: x for i, x in enumerate(operands) if isinstance(x, Tensor)}
    layouts = tuple((x if x.shape == shape else x.expand(shape)).stride() for x in tensors.values())
    sizes, merged = _merged(shape, layouts)
    for (i, x), strides in zip(tensors.items(), merged, strict=True):
        views[i] = x.as_strided(sizes, strides)
    return views


Sizes = tuple[int, ...]


@lru_cache(1024)
def _merged(shape: Sizes, layouts: tuple[Sizes, ...]) -> tuple[Sizes, list[Sizes]]:
    """Order the dimensions by the first layout, and join those that follow each other in all."""
    sizes, strides = [1] * DIMENSIONS, [(0,) * len(layouts)] * DIMENSIONS
    for size, own in sorted(zip(shape, zip(*layouts, strict=True), strict=True), key=_outer_first):
        if size == 1:
            continue
        if strides[-1] == tuple(size * x for x in own):
            sizes[-1], strides[-1] = sizes[-1] * size, own
        else:
            spare = int(sizes[0] == 1)
            sizes, strides = [*sizes[spare:], size], [*strides[spare:], own]
    return tuple(sizes), list(zip(*strides, strict=True))


def _outer_first(dimension: tuple[int, Sizes]) -> int:
    return -dimension[1][0]


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


@Kernel
def _each(outputs: list[Array], inputs: list[Any], *, formula: Formula) -> None:
    *outer, size = outputs[0].shape
    for row in nested(outer):
        for part in vectors(size):
            results = formula(*(x[*row, part] if isinstance(x, Array) else x for x in inputs))
            for output, result in zip(outputs, _as_tuple(results), strict=True):
                output[*row, part] = result


@cache
def _gradient(formula: Formula, needed: tuple[bool, ...]) -> Formula:
    def gradient(to_y: Any, *inputs: Any) -> tuple[Any, ...]:
        gradients = pull_back(lambda *duals: [formula(*duals)], inputs, [to_y])
        return tuple(x for x, need in zip(gradients, needed, strict=True) if need)

    return gradient


class _Pointwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, formula: Formula, *inputs: Tensor) -> Tensor:
        ctx.formula = formula
        ctx.save_for_backward(*inputs)
        prepare([y := torch.empty_like(inputs[0])], formula, *inputs).run()
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_y: Tensor) -> Any:
        inputs, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        gradients = [torch.empty_like(inputs[0]) if need else None for need in needed]
        outputs = [x for x in gradients if x is not None]
        prepare(outputs, _gradient(ctx.formula, needed), to_y, *inputs).run()
        pairs = zip(gradients, inputs, strict=True)
        return None, *(to_x if to_x is None else sum_like(to_x, x.shape) for to_x, x in pairs)


class _ByResult(torch.autograd.Function):
    """A function of one tensor, whose gradient is a formula of `to_y` and its result y."""

    @staticmethod
    def forward(ctx: Any, formula: Formula, gradient: Formula, x: Tensor) -> Tensor:
        prepare([y := torch.empty_like(x)], formula, x).run()
        ctx.gradient = gradient
        ctx.save_for_backward(y)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_y: Tensor) -> Any:
        (y,) = ctx.saved_tensors
        prepare([to_x := torch.empty_like(y)], ctx.gradient, to_y, y).run()
        return None, None, to_x


class _BySlope(torch.autograd.Function):
    """A function of one tensor, whose formula also gives the slope that its gradient needs."""

    @staticmethod
    def forward(ctx: Any, formula: Formula, x: Tensor) -> Tensor:
        prepare([y := torch.empty_like(x), slope := torch.empty_like(x)], formula, x).run()
        ctx.save_for_backward(slope)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_y: Tensor) -> Any:
        return None, ctx.saved_tensors[0] * to_y


differentiable_by_slope: Callable[..., Tensor] = _BySlope.apply
differentiable: Callable[..., Tensor] = _Pointwise.apply
differentiable_by_result: Callable[..., Tensor] = _ByResult.apply
