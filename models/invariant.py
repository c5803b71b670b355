"""Operations that round a learner's numbers alike, whatever stack the learner is in.

Training amplifies a difference in the last bit until it can change a verdict. Most of torch's CPU
kernels treat all members of a stack alike. Those here do not, so models call them through
these functions. float64 is left alone, as it serves one learner at a time.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

VECTOR = 32  # the most float32 values that a kernel of torch takes in one step


def _is_cpu_float32(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32


def apply_padded(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply an elementwise function to (stack, ...), padded to a whole number of vectors.

    torch computes the values left over at the end of a tensor by other code, which rounds
    differently. Without padding, only the last member of a stack would meet that code.
    """
    if not _is_cpu_float32(x) or math.prod(x.shape[1:]) % VECTOR == 0:
        return function(x)
    padded = torch.cat([x.flatten(), x.new_zeros(-x.numel() % VECTOR)])
    return function(padded)[: x.numel()].view(x.shape)


sigmoid = partial(apply_padded, torch.sigmoid)
silu = partial(apply_padded, functional.silu)
gelu = partial(apply_padded, functional.gelu)
softplus = partial(apply_padded, functional.softplus)
exp2 = partial(apply_padded, torch.exp2)


def product(a: Tensor, b: Tensor, plus: Tensor | None = None) -> Tensor:
    """Return `plus` + a @ b, for batches of matrices. With `plus`, there is one batch dimension.

    torch gives a lone product with a side of 1 to a routine for vectors, and a batch of them to one
    for matrices. So a lone one is computed twice over, as a batch.
    """
    if _is_single_vector_product(a, b):
        return product(_twice(a), _twice(b), None if plus is None else _twice(plus))[:1]
    # Without gradients the layout matters only at a side of 1, and a long test saves the copies.
    if a.ndim > 3 and (torch.is_grad_enabled() or _has_side_of_one(a, b)) and _is_cpu_float32(a):
        return with_dense_gradient(_dense(a) @ _dense(b))
    return a @ b if plus is None else torch.baddbmm(plus, a, b)


def product_into(out: Tensor, a: Tensor, b: Tensor) -> None:
    """Write a @ b into `out`, as `product` computes it. There is one batch dimension."""
    if _is_single_vector_product(a, b):
        out.copy_(product(a, b))
    else:
        torch.bmm(a, b, out=out)


class _DenseGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return grad.contiguous()


def with_dense_gradient(x: Tensor) -> Tensor:
    """Return x, and make its gradient contiguous.

    Merging the stack's dimension with another copies a strided tensor, but only views it in a stack
    of one. Later kernels would then meet another layout, and sum in another order.
    """
    y: Tensor = _DenseGradient.apply(x)
    return y


def _dense(x: Tensor) -> Tensor:
    return x if x.mT.is_contiguous() else x.contiguous()


def _is_single_vector_product(a: Tensor, b: Tensor) -> bool:
    return math.prod(a.shape[:-2]) == 1 and _has_side_of_one(a, b) and _is_cpu_float32(a)


def _has_side_of_one(a: Tensor, b: Tensor) -> bool:
    return 1 in (*a.shape[-2:], b.shape[-1])


def _twice(x: Tensor) -> Tensor:
    return x.expand(2, *x.shape[1:])
