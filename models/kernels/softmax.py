"""Softmax along the last dimension: inside attention, and in the cross-entropy."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.compiler.arrays import Array
from models.compiler.functions import exp, log
from models.compiler.kernel import Kernel, is_compiled, is_learning_on_gpu, lane_count
from models.compiler.loops import Lanes, across, loop, masked_vectors, nested, vectors
from models.compiler.values import Index, Variable, Vector, code, vector
from models.kernels.pointwise import update
from models.kernels.product import Triangle, product_into


def attention(q: Tensor, k: Tensor, v: Tensor, shift: Tensor) -> Tensor:
    """Return Σ_j softmax_j(q_t·k_j / √d + shift_tj) v_j, for tensors of (..., time, d).

    The queries are those of the last positions, and the shift must be -∞ at every later key.
    """
    if is_compiled(q, k, v, shift):
        fused: Tensor = _Attention.apply(q, k, v, shift)
        return fused
    return torch.add(shift, q @ k.mT, alpha=q.shape[-1] ** -0.5).softmax(-1) @ v


def log_likelihood(logits: Tensor, labels: Tensor) -> Tensor:
    """Return log softmax of (..., classes) at the labels. Both are (..., 1)."""
    if is_compiled(logits):
        fused: Tensor = _LogLikelihood.apply(logits, labels.expand(*logits.shape[:-1], 1))
        return fused
    if is_learning_on_gpu(logits):  # There the gradient of `gather` would sort the labels.
        is_label = labels == torch.arange(logits.shape[-1], device=logits.device)
        return logits.log_softmax(-1).where(is_label, 0).sum(-1, keepdim=True)
    return logits.log_softmax(-1).gather(-1, labels)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, shift: Tensor) -> Tensor:
        a, padded = _scores(q, k)
        _softmax(padded, shift.expand(a.shape), q.shape[-1] ** -0.5)
        ctx.save_for_backward(q, k, v, a)
        return _weighted(a, v)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_h: Tensor) -> Any:
        q, k, v, a = ctx.saved_tensors
        to_v, scale = _weighted(a.mT, to_h, "upper a"), q.shape[-1] ** -0.5
        to_s, padded = _scores(to_h, v)
        _softmax_backward(padded, a, scale)
        to_q, to_k = _weighted(to_s, k), _weighted(to_s.mT, q, "upper a")
        return to_q, to_k, to_v, to_s / scale if ctx.needs_input_grad[3] else None


def _scores(q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    """Return q @ kᵀ at the visible keys, and its memory, whose rows are whole vectors."""
    keys = k.shape[-2]
    padded = q.new_empty(*q.shape[:-1], keys + -keys % lane_count())
    return product_into(padded[..., :keys], q, k.mT, triangle="lower result"), padded


def _weighted(a: Tensor, x: Tensor, triangle: Triangle = "lower a") -> Tensor:
    """Return a @ x as (..., heads, time, d), with each token's heads side by side in memory."""
    *outer, heads, length, _ = a.shape
    out = x.new_empty(*outer, length, heads, x.shape[-1]).transpose(-2, -3)
    return product_into(out, a, x, triangle=triangle)


def _whole_vectors(end: Index, start: Index | int = 0) -> Iterator[Lanes]:
    return map(Lanes, loop(end, start, code().lanes))


def _visible(shape: Sequence[Index], row: Sequence[Index]) -> tuple[Index, Index]:
    """Return how many keys a query sees, and that rounded up to whole vectors."""
    seen, lanes = row[-1] + 1 + shape[-1] - shape[-2], code().lanes
    return seen, (seen + (lanes - 1)) // lanes * lanes


@Kernel
def _softmax(s: Array, shift: Array, scale: Vector) -> None:
    """Replace s by softmax(scale · s + shift)."""
    for row in nested(s.shape[:-1]):
        scores, (seen, end) = s[row], _visible(shift.shape, row)
        top, total = Variable(-torch.inf), Variable()
        for part in masked_vectors(seen):
            x = part.only(scale * scores[Lanes(part.start)] + shift[*row, part], -torch.inf)
            scores[Lanes(part.start)] = x
            top.set(top.at_least(x))
        greatest = across(top, Vector.at_least)
        for part in _whole_vectors(end):
            scores[part] = weights = exp(scores[part] - greatest)
            total += weights
        share = 1 / across(total)
        for part in _whole_vectors(end):
            scores[part] *= share
        for part in _whole_vectors(s.shape[-1], end):
            scores[part] = 0.0


@Kernel
def _softmax_backward(gradient: Array, a: Array, scale: Vector) -> None:
    """Replace the gradient by the weights with that by the scores before they were scaled."""
    for row in nested(a.shape[:-1]):
        own, (seen, end), total = gradient[row], _visible(a.shape, row), Variable()
        for part in masked_vectors(seen):
            total += own[part] * a[*row, part]
        mean = across(total)
        for part in masked_vectors(seen):
            own[Lanes(part.start)] = (own[part] - mean) * a[*row, part] * scale
        for part in _whole_vectors(gradient.shape[-1], end):
            own[part] = 0.0


class _LogLikelihood(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        greatest, totals, chosen = (logits.new_empty(labels.shape) for _ in range(3))
        _normalizers(greatest, totals, chosen, logits, labels)
        ctx.save_for_backward(greatest, totals, logits, labels)
        update([chosen], _normalized, chosen, totals)
        return chosen

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_log: Tensor) -> Any:
        greatest, totals, logits, labels = ctx.saved_tensors
        to_logits = logits.new_empty(logits.shape)
        _likelihood_backward(to_logits, to_log, greatest, totals, logits, labels)
        return to_logits, None


def _normalized(logit: Vector, total: Vector) -> Vector:
    return logit - log(total)


@Kernel
def _normalizers(top: Array, totals: Array, chosen: Array, logits: Array, labels: Array) -> None:
    """Find each row's top logit and, with that taken off, Σ exp and the label's logit."""
    *outer, size = logits.shape
    for row in nested(outer):
        highest, total, at_label = Variable(-torch.inf), Variable(), Variable()
        for part in vectors(size):
            highest.set(highest.at_least(part.only(logits[*row, part], -torch.inf)))
        top[*row, 0] = greatest = across(highest, Vector.at_least)
        for part in vectors(size):
            x = logits[*row, part] - greatest
            total += part.only(exp(x))
            at_label += part.at(labels[*row, 0]).choose(x, 0)
        is_outside = vector((labels[*row, 0] < 0) | (labels[*row, 0] > size - 1)) > 0
        totals[*row, 0] = across(total)
        chosen[*row, 0] = is_outside.choose(torch.nan, across(at_label))  # A kernel cannot raise.


@Kernel
def _likelihood_backward(
    to_logits: Array, to_log: Array, top: Array, totals: Array, logits: Array, labels: Array
) -> None:
    *outer, size = logits.shape
    for row in nested(outer):
        greatest, share, g = top[*row, 0], 1 / totals[*row, 0], to_log[*row, 0]
        for part in vectors(size):
            wanted = part.at(labels[*row, 0]).choose(1, 0)
            to_logits[*row, part] = g * (wanted - exp(logits[*row, part] - greatest) * share)
