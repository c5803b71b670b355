"""Elementwise functions, for tensors and for use inside fused formulas.

Models take them from here. torch's own round the last values of a tensor by other code than the
rest, so a learner's numbers would depend on its place in a stack.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from models.compiler import functions
from models.compiler.derivatives import Dual
from models.compiler.kernel import is_compiled
from models.compiler.values import Vector
from models.kernels.pointwise import (
    Formula,
    differentiable,
    differentiable_by_result,
    differentiable_by_slope,
)

X = TypeVar("X")


@dataclass(frozen=True)
class Activation:
    plain: Callable[[Tensor], Tensor]
    compiled: Callable[[Vector], tuple[Vector, Vector]]  # It gives the value and the derivative.
    # The gradient as a formula of `to_y` and the result y, where that saves computing y again.
    by_result: Formula | None = None

    def __call__(self, x: X) -> X:
        y: Any
        if isinstance(x, Tensor) and not is_compiled(x):
            y = self.plain(x)
        elif isinstance(x, Tensor) and self.by_result:
            y = differentiable_by_result(self, self.by_result, x)
        elif isinstance(x, Tensor) and x.requires_grad:
            y = differentiable_by_slope(self.compiled, x)
        elif isinstance(x, Tensor):
            y = differentiable(self, x)
        elif isinstance(x, Dual):
            y = x.chained(*self.compiled(x.value))
        else:
            assert isinstance(x, Vector)
            y, _ = self.compiled(x)
        return y  # type: ignore[no-any-return]


def _exp(x: Vector) -> tuple[Vector, Vector]:
    y = functions.exp(x)
    return y, y


def _sigmoid(x: Vector) -> tuple[Vector, Vector]:
    y = functions.sigmoid(x)
    return y, y * (1 - y)


def _tanh(x: Vector) -> tuple[Vector, Vector]:
    y = functions.tanh(x)
    return y, 1 - y * y


def _through_sigmoid(to_y: Vector, y: Vector) -> Vector:
    return to_y * y * (1 - y)


def _through_tanh(to_y: Vector, y: Vector) -> Vector:
    return to_y * (1 - y * y)


def _silu(x: Vector) -> tuple[Vector, Vector]:
    gate, slope = _sigmoid(x)
    return x * gate, gate + x * slope


def _gelu(x: Vector) -> tuple[Vector, Vector]:
    share, density = functions.normal(x)
    return x * share, share + x * density


def _softplus(x: Vector) -> tuple[Vector, Vector]:
    return functions.softplus(x), functions.sigmoid(x)


def clamp(low: float, high: float) -> Activation:
    def compiled(x: Vector) -> tuple[Vector, Vector]:
        return x.at_least(low).at_most(high), (x < low).choose(0, (x > high).choose(0, 1))

    return Activation(lambda x: x.clamp(low, high), compiled)


class _TanhBySigmoid(torch.autograd.Function):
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


def _plain_tanh(x: Tensor) -> Tensor:
    """Return tanh x, as 2σ(2x) - 1 where that is faster."""
    by_sigmoid = x.is_cpu and x.dtype == torch.float64 and not _has_fast_tanh()
    y: Tensor = _TanhBySigmoid.apply(x) if by_sigmoid else torch.tanh(x)
    return y


exp = Activation(torch.exp, _exp)
sigmoid = Activation(torch.sigmoid, _sigmoid, _through_sigmoid)
tanh = Activation(_plain_tanh, _tanh, _through_tanh)
silu = Activation(functional.silu, _silu)
gelu = Activation(functional.gelu, _gelu)
softplus = Activation(functional.softplus, _softplus)
