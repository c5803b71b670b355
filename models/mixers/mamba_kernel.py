"""Mamba's recurrence, one position at a time so that its state stays in the cache.

The backward pass is written out. It keeps only the states, and computes each decay again. Decays
are powers of 2, as torch's exp is four times slower than its exp2 on some processors.
"""

import math
from typing import Any

import torch
from torch import Tensor

from models.invariant import apply_padded, product_into


def selective_scan(
    delta: Tensor, A: Tensor, drive: Tensor, B: Tensor, C: Tensor, signed: bool
) -> Tensor:
    """Return y_t = C_t·h_t, where h_t = s_t ⊙ h_{t-1} + B_t drive_tᵀ.

    s_t is exp(Δ_t A), or if `signed`, twice that less 1. Δ, the drive and y are (stack, batch,
    time, channels), B and C are (stack, batch, time, N), and A is (stack, N, channels).
    """
    needs_gradient = torch.is_grad_enabled()
    y: Tensor = _Scan.apply(
        A.unsqueeze(1) / math.log(2), delta, drive, B, C, signed, needs_gradient
    )
    return y


def _time_first(x: Tensor) -> Tensor:
    return x.movedim(2, 0).unsqueeze(3).contiguous()


def _stack_first(x: Tensor) -> Tensor:
    """Undo `_time_first`, in memory too, or later kernels would sum a stack in another order."""
    return x.squeeze(3).movedim(0, 2).contiguous()


def _product(a: Tensor, b: Tensor, out: Tensor) -> None:
    product_into(out.flatten(0, 1), a.flatten(0, 1), b.flatten(0, 1))


class _Scan(torch.autograd.Function):
    """The scan. A state is (stack, batch, N, channels), and a position's inputs are rows."""

    @staticmethod
    def forward(
        ctx: Any,
        A: Tensor,
        delta: Tensor,
        drive: Tensor,
        B: Tensor,
        C: Tensor,
        signed: bool,
        needs_gradient: bool,
    ) -> Tensor:
        delta, drive, B, C = map(_time_first, (delta, drive, B, C))
        y, states = torch.empty_like(drive), list[Tensor]()
        h = B[0].mT * drive[0]
        for t in range(len(y)):
            if t:
                s = apply_padded(Tensor.exp2_, delta[t] * A)
                h = (s.mul_(2).sub_(1) if signed else s).mul_(h).addcmul_(B[t].mT, drive[t])
            _product(C[t], h, out=y[t])
            if needs_gradient:
                states.append(h)
        ctx.save_for_backward(A, delta, drive, B, C, *states)
        ctx.signed = signed
        return _stack_first(y)

    @staticmethod
    def backward(ctx: Any, to_y: Tensor) -> Any:
        A, delta, drive, B, C, *h = ctx.saved_tensors
        to_y = _time_first(to_y)
        to_delta, to_drive, to_B, to_C = map(torch.zeros_like, (delta, drive, B, C))
        to_h, to_A = torch.zeros_like(h[0]), torch.zeros_like(h[0])
        for t in reversed(range(len(to_y))):
            to_h.addcmul_(C[t].mT, to_y[t])
            _product(to_y[t], h[t].mT, out=to_C[t])
            _product(drive[t], to_h.mT, out=to_B[t])
            _product(B[t], to_h, out=to_drive[t])
            if t:
                decayed = apply_padded(Tensor.exp2_, delta[t] * A).mul_(to_h)
                to_exponent = decayed * h[t - 1]  # but for the constant `factor`
                to_A.addcmul_(to_exponent, delta[t])
                torch.sum(to_exponent.mul_(A), 2, keepdim=True, out=to_delta[t])
                to_h = to_h.lerp_(decayed, 2) if ctx.signed else decayed
        factor = math.log(2) * (2 if ctx.signed else 1)
        to_A = to_A.sum(1, keepdim=True) * factor
        return to_A, *map(_stack_first, (to_delta * factor, to_drive, to_B, to_C)), None, None
