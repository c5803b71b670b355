"""Mamba's recurrence.

The compiled kernels take a vector of one sequence's channels through all of time. The backward
pass computes the states again, so that none is ever written beyond the cache.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.compiler.arrays import Array, Scratch
from models.compiler.functions import exp
from models.compiler.kernel import Kernel, is_compiled, workspace
from models.compiler.loops import Lanes, backwards, loop, masked_vectors
from models.compiler.values import Index, Variable, Vector


def selective_scan(
    delta: Tensor, A: Tensor, u: Tensor, B: Tensor, C: Tensor, signed: bool
) -> Tensor:
    """Return y_t = C_t·h_t, where h_t = s_t ⊙ h_{t-1} + B_t (Δ_t ⊙ u_t)ᵀ.

    s_t is exp(Δ_t A), or if `signed`, twice that less 1. Δ, u and y are (stack, batch, time,
    channels), B and C are (stack, batch, time, N), and A is (stack, N, channels).
    """
    if is_compiled(delta, A, u, B, C):
        assert delta.shape == u.shape and B.shape == C.shape == (*u.shape[:3], A.shape[1])
        fused: Tensor = _Scan.apply(delta, A.expand(len(u), -1, u.shape[3]), u, B, C, signed)
        return fused
    h, y = u.new_zeros(()), []
    series = (x.unsqueeze(3).unbind(2) for x in (delta, delta * u, B, C))
    for delta_t, drive, B_t, C_t in zip(*series, strict=True):
        s = (delta_t * A.unsqueeze(1)).exp()
        h = torch.addcmul(B_t.mT * drive, 2 * s - 1 if signed else s, h)
        y.append(C_t @ h)
    return torch.cat(y, 2)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, delta: Tensor, A: Tensor, u: Tensor, B: Tensor, C: Tensor, signed: bool
    ) -> Tensor:
        ctx.save_for_backward(delta, A, u, B, C)
        ctx.signed, y = signed, u.new_empty(u.shape)
        _forward(y, [delta, A, u, B, C], workspace(2, A.shape[1]), signed=signed)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_y: Tensor) -> Any:
        inputs = ctx.saved_tensors
        gradients, (length, N) = [x.new_empty(x.shape) for x in inputs], inputs[3].shape[2:]
        memory = workspace(3, N), workspace(4, length + 1, N)
        _backward(gradients, to_y, inputs, *memory, signed=ctx.signed)
        return *gradients, None


def _scan(
    inputs: list[Array], A: Scratch, h: Scratch, part: Lanes, signed: bool
) -> Iterator[tuple[Index, Iterator[tuple[Index, Vector, Vector]]]]:
    """Yield each position of a sequence, with a loop that updates h and yields n, s and h."""
    delta, u, B = inputs

    def update(t: Index) -> Iterator[tuple[Index, Vector, Vector]]:
        step = delta[t, part]
        drive = step * u[t, part]
        for n in loop(B.shape[1]):
            s = exp(step * A[n])
            s = 2 * s - 1 if signed else s
            h[n] = new = B[t, n] * drive + s * h[n]
            yield n, s, new

    h.clear()
    for t in loop(u.shape[0]):
        yield t, update(t)


@Kernel
def _forward(y: Array, inputs: list[Array], memory: Scratch, *, signed: bool) -> None:
    (members, count, _, channels), A, h = y.shape, memory[0], memory[1]
    for member in loop(members):
        for sequence in loop(count):
            delta, u, B, C = (inputs[i][member, sequence] for i in (0, 2, 3, 4))
            for part in masked_vectors(channels):
                for n in loop(A.shape[0]):
                    A[n] = inputs[1][member, n, part]
                for t, states in _scan([delta, u, B], A, h, part, signed):
                    total = Variable()
                    for n, _, state in states:
                        total += C[t, n] * state
                    y[member, sequence, t, part] = total


@Kernel
def _backward(
    gradients: list[Array],
    to_y: Array,
    inputs: list[Array],
    by_state: Scratch,
    by_position: Scratch,
    *,
    signed: bool,
) -> None:
    (members, count, length, channels), N = to_y.shape, by_state.shape[1]
    A, h, to_A = (by_state[i] for i in range(3))
    states, decays, B_terms, C_terms = (by_position[i] for i in range(4))
    states[0].clear()
    for member in loop(members):
        for n in loop(N):
            for part in masked_vectors(channels):
                gradients[1][member, n, part] = 0.0
        for sequence in loop(count):
            delta, u, B, C = (inputs[i][member, sequence] for i in (0, 2, 3, 4))
            to_delta, to_u, to_B, to_C = (gradients[i][member, sequence] for i in (0, 2, 3, 4))
            B_terms.clear()
            C_terms.clear()
            for part in masked_vectors(channels):
                for n in loop(N):
                    A[n], to_A[n] = inputs[1][member, n, part], gradients[1][member, n, part]
                for t, updates in _scan([delta, u, B], A, h, part, signed):
                    g = to_y[member, sequence, t, part]
                    for n, s, state in updates:
                        decays[t, n], states[t + 1, n] = s, state
                        C_terms[t, n] += g * state
                (to_h := h).clear()
                for t in backwards(length):
                    step, u_t, g = delta[t, part], u[t, part], to_y[member, sequence, t, part]
                    drive, to_drive, to_step = step * u_t, Variable(), Variable()
                    for n in loop(N):
                        to_state, s = to_h[n] + C[t, n] * g, decays[t, n]
                        B_terms[t, n] += to_state * drive
                        to_drive += to_state * B[t, n]
                        to_exponent = to_state * states[t, n] * (s + 1 if signed else s)
                        to_A[n] += to_exponent * step
                        to_step += to_exponent * A[n]
                        to_h[n] = to_state * s
                    to_delta[t, part], to_u[t, part] = to_step + to_drive * u_t, to_drive * step
                for n in loop(N):
                    gradients[1][member, n, part] = to_A[n]
            for t in loop(length):
                B_terms[t].sum_into(to_B[t])
                C_terms[t].sum_into(to_C[t])
