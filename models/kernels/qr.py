"""The orthogonal factor of square matrices, by Householder's reflections I - τ v vᵀ."""

import torch
from torch import Tensor

from models.compiler.arrays import Array, Scratch
from models.compiler.kernel import Kernel, is_compiled, workspace
from models.compiler.loops import added, backwards, loop, masked_vectors
from models.compiler.values import Index, Variable, code

ROWS = 4  # This many partial sums run side by side, so that none waits for its last term.


def orthogonal_factor(a: Tensor) -> Tensor:
    """Return the Q of each matrix of (count, n, n)."""
    if not is_compiled(a):
        return torch.linalg.qr(a).Q if a.is_cpu else batched_q(a)
    q, n = torch.empty_like(a), a.shape[1]
    assert a.shape[2] == n
    padded = n + -n % ROWS
    _factor(q, a, a.new_empty(n, padded), a.new_empty(n), workspace(padded))
    return q


def batched_q(a: Tensor) -> Tensor:
    """Return the Q of each square matrix. On a GPU, torch's QR would form them one at a time.

    The product of the reflections is I - V (I + diag(τ) triu(Vᵀ V, 1))⁻¹ diag(τ) Vᵀ.
    """
    packed, tau = torch.geqrf(a)
    eye = torch.eye(a.shape[-1], dtype=a.dtype, device=a.device)
    V = packed.tril(-1) + eye
    scaled = tau.unsqueeze(-1) * V.mT
    W: Tensor = torch.linalg.solve_triangular(scaled @ V, scaled, upper=True, unitriangular=True)
    return eye - V @ W


@Kernel
def _factor(q: Array, a: Array, V: Array, tau: Array, panel: Scratch) -> None:
    """Take a vector's worth of columns at a time through all the reflections that concern them."""
    count, n, _ = a.shape
    for matrix in loop(count):
        for part in masked_vectors(n):
            end = n.at_most(part.start + code().lanes)
            panel.clear()
            for i in loop(n):
                panel[i] = a[matrix, i, part]
            for j in loop(part.start):
                _reflect(panel, V, tau, j)
            for j in loop(end, part.start):
                _find_reflection(panel.array.mT[j - part.start], V, tau, j)
                _reflect(panel, V, tau, j)
            panel.clear()
            for i in loop(end, part.start):
                panel[i] = part.at(i).choose(1, 0)
            for j in backwards(end):
                _reflect(panel, V, tau, j)
            for i in loop(n):
                q[matrix, i, part] = panel[i]


def _find_reflection(column: Array, V: Array, tau: Array, j: Index) -> None:
    """Store the reflection that clears a column below row j."""
    (size,), largest, squares = column.shape, Variable(), Variable()
    for i in loop(size, j):
        largest.set(largest.at_least(abs(column[i])))
    unit = (largest > 0).choose(largest, 1)  # Without it, small entries' squares would vanish.
    for i in loop(size, j + 1):
        x = column[i] / unit
        squares += x * x
    head = column[j] / unit
    norm = (squares + head * head).sqrt()
    signed, is_needed = (head < 0).choose(-norm, norm), squares > 0
    tau[j], V[j, j] = is_needed.choose(1 + head / signed, 0), 1.0
    for i in loop(j, j // ROWS * ROWS):
        V[j, i] = 0.0
    share = is_needed.choose(1 / (head + signed), 0)
    for i in loop(size, j + 1):
        V[j, i] = column[i] / unit * share


def _reflect(panel: Scratch, V: Array, tau: Array, j: Index) -> None:
    (size,), first, totals = panel.shape, j // ROWS * ROWS, [Variable() for _ in range(ROWS)]
    for top in loop(size, first, ROWS):
        for i, total in enumerate(totals):
            total += V[j, top + i] * panel[top + i]
    along = tau[j] * added(totals)
    for top in loop(size, first, ROWS):
        for i in range(ROWS):
            panel[top + i] -= V[j, top + i] * along
