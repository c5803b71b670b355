"""The two products of causal attention.

Queries, keys and values are (stack, heads, d, time, batch); scores are (stack, heads, batch, t, j).
As matrix products they make one tiny product per sequence, which a CPU does badly. Short sequences
therefore go lag by lag instead: that skips the future half and runs along the batch.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from models.compiler.arrays import Array
from models.compiler.kernel import Kernel, is_compiled
from models.compiler.loops import Lanes, loop, masked_vectors, nested
from models.compiler.values import Index, Variable, code
from models.kernels.product import product
from models.kernels.softmax import attention

SHORT = 16  # up to this length, running along the batch wins
RUN = 4  # This many vectors of the batch are summed side by side.


def dot_pairs(q: Tensor, k: Tensor) -> Tensor:
    """Return q_t·k_j. Entries with j > t hold some finite value that the caller must mask."""
    if _by_lag(q.shape[3], k):
        s: Tensor = _DotPairs.apply(q, k)
        return s.movedim(-1, 2)
    return product(q.transpose(2, 4), k.permute(0, 1, 4, 2, 3))


def weighted_sum(a: Tensor, v: Tensor) -> Tensor:
    """Return Σ_j a_tj v_j, for weights that are zero at j > t."""
    if _by_lag(a.shape[3], v):
        h: Tensor = _WeightedSum.apply(a.movedim(2, -1), v)
        return h
    return product(a, v.transpose(2, 4)).transpose(2, 4)


def softmax(s: Tensor) -> Tensor:
    """Take the softmax over j, and keep the order in memory."""
    if s.stride(2) == 1:
        return s.movedim(2, -1).softmax(-2).movedim(-1, 2)
    return s.softmax(-1)


def softmax_by_rows(q: Tensor, k: Tensor, v: Tensor, shift: Tensor) -> Tensor:
    """Return Σ_j softmax_j(q_t·k_j / √d + shift_tj) v_j, for tensors that are laid out by rows."""
    q, k, v = (z.permute(0, 4, 1, 3, 2) for z in (q, k, v))  # (stack, batch, heads, time, d)
    h = attention(q, k, v, shift.transpose(1, 2))
    return h.transpose(2, 3).contiguous().permute(0, 3, 4, 2, 1)


def _by_lag(queries: int, keys: Tensor) -> bool:
    return keys.is_cpu and queries == keys.shape[3] <= SHORT


def _at_lag(s: Tensor, lag: int) -> Tensor:
    """View entries (t, t - lag) of (stack, heads, t, j, batch) as (stack, heads, 1, t, batch)."""
    return s.diagonal(-lag, 2, 3).mT.unsqueeze(2)


def _pairs(q: Tensor, k: Tensor) -> Tensor:
    stack, heads, _, length, batch = q.shape
    if is_compiled(q, k):
        _compiled_pairs(s := q.new_empty(stack, heads, length, length, batch), q, k)
        return s
    s = q.new_zeros(stack, heads, length, length, batch)
    for lag in range(length):
        products = q[..., lag:, :] * k[..., : length - lag, :]
        _at_lag(s, lag).copy_(products.sum(2, keepdim=True))
    return s


def _sum_over_keys(a: Tensor, v: Tensor) -> Tensor:
    if is_compiled(a, v):
        _compiled_sum(h := v.new_empty(v.shape), a, v, earlier=True)
        return h
    h = _at_lag(a, 0).contiguous() * v
    for lag in range(1, v.shape[3]):
        h[..., lag:, :].addcmul_(_at_lag(a, lag).contiguous(), v[..., :-lag, :])
    return h


def _sum_over_queries(a: Tensor, q: Tensor) -> Tensor:
    if is_compiled(a, q):
        _compiled_sum(h := q.new_empty(q.shape), a.transpose(2, 3), q, earlier=False)
        return h
    h = _at_lag(a, 0).contiguous() * q
    for lag in range(1, q.shape[3]):
        h[..., :-lag, :].addcmul_(_at_lag(a, lag).contiguous(), q[..., lag:, :])
    return h


@Kernel
def _compiled_pairs(s: Array, q: Array, k: Array) -> None:
    *heads, d, length, count = q.shape
    for *head, t in nested([*heads, length]):
        for j in loop(t + 1):
            for parts in _runs(count):
                totals = [Variable() for _ in parts]
                for i in loop(d):
                    for part, total in zip(parts, totals, strict=True):
                        total += q[*head, i, t, part] * k[*head, i, j, part]
                for part, total in zip(parts, totals, strict=True):
                    s[*head, t, j, part] = total
        for j in loop(length, t + 1):
            for part in masked_vectors(count):
                s[*head, t, j, part] = 0.0


@Kernel
def _compiled_sum(h: Array, a: Array, v: Array, *, earlier: bool) -> None:
    """Set h_t = Σ_j a_tj v_j, over the j up to t if `earlier`, and else over those from t on."""
    *heads, d, length, count = v.shape
    for *head, i, t in nested([*heads, d, length]):
        for parts in _runs(count):
            totals = [Variable() for _ in parts]
            for j in loop(t + 1) if earlier else loop(length, t):
                for part, total in zip(parts, totals, strict=True):
                    total += a[*head, t, j, part] * v[*head, i, j, part]
            for part, total in zip(parts, totals, strict=True):
                h[*head, i, t, part] = total


def _runs(count: Index) -> Iterator[list[Lanes]]:
    """Run along the batch several vectors at a time, so that no sum waits for its last term."""
    lanes = code().lanes
    for start in loop(count, step=RUN * lanes):
        yield [Lanes.up_to(count, start + j * lanes) for j in range(RUN)]


class _DotPairs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor) -> Tensor:
        ctx.save_for_backward(q, k)
        return _pairs(q, k)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        q, k = ctx.saved_tensors
        return _sum_over_keys(grad, k), _sum_over_queries(grad, q)


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, v: Tensor) -> Tensor:
        ctx.save_for_backward(a, v)
        return _sum_over_keys(a, v)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        a, v = ctx.saved_tensors
        grad = grad.contiguous()
        return _pairs(grad, v), _sum_over_queries(a, grad)
