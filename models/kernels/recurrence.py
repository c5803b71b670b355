"""Recurrences in which one matrix mixes the units, and each unit then updates by itself.

A family gives only its `Cell`. The compiled kernels take a vector of sequences through all of time
at once, so that their state stays in the cache.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.compiler.arrays import Array, Scratch
from models.compiler.derivatives import pull_back
from models.compiler.kernel import Kernel, is_compiled, workspace
from models.compiler.loops import backwards, loop, masked_vectors, only_if
from models.compiler.values import Variable, vector
from models.kernels.product import product_into

ROWS = 10  # This many rows are multiplied side by side, so that no sum waits for its last term.
LONGEST_TRIANGLE = 16  # Up to this length, a product with a triangle beats a running sum.
LONGEST_IN_FLOAT32 = 256  # A longer running sum is left to torch, which accumulates in float64.


class Cell(NamedTuple):
    """A unit's update, as a formula like those of models/kernels/pointwise.py.

    `step` takes the unit's gates from the token, its gates from U h, and its states, each as a
    sequence. It returns the new states, of which the first is h. All states start at 0.
    """

    step: Callable[[Sequence[Any], Sequence[Any], Sequence[Any]], Sequence[Any]]
    gates: int = 1
    states: int = 1


@cache
def elman(sigma: Callable[[Any], Any]) -> Cell:
    """Return the cell of h ← σ(U h + x)."""
    return Cell(lambda x, mixed, h: [sigma(mixed[0] + x[0])])


def recur(cell: Cell, drive: Tensor, U: Tensor | None = None) -> Tensor:
    """Return h at every position, as (stack, units, time, batch).

    The drive is (stack, units · gates, time, batch), and U is (stack, units · gates, units). Both
    hold each unit's gates in turn.
    """
    if is_compiled(drive, U):
        rows = drive.shape[1]
        U = U if U is None else U.expand(len(drive), rows, rows // cell.gates)
        fused: Tensor = _Recur.apply(drive, U, cell, torch.is_grad_enabled())
        return fused

    def by_gate(x: Tensor) -> Sequence[Tensor]:
        return torch.unflatten(x, 1, (-1, cell.gates)).unbind(2) if cell.gates > 1 else [x]

    zero, h = drive.new_zeros(()), list[Tensor]()
    states: Sequence[Tensor] = [zero] * cell.states
    for x in drive.unbind(2):
        mixed = by_gate(U @ h[-1]) if h and U is not None else [zero] * cell.gates
        states = cell.step(by_gate(x), mixed, states)
        h.append(states[0])
    return torch.stack(h, dim=2)


_SUM = Cell(lambda x, mixed, h: [h[0] + x[0]])


def prefix_sum(x: Tensor) -> Tensor:
    """Return the running sum over time of (stack, features, time, batch)."""
    length = x.shape[2]
    if is_compiled(x) and length <= LONGEST_IN_FLOAT32:
        return recur(_SUM, x)
    if length > LONGEST_TRIANGLE or not x.is_cpu:
        return x.cumsum(2)
    return x.new_ones(length, length).tril() @ x


class _Recur(torch.autograd.Function):
    """For the backward pass, it keeps every state in `history`, and every U h in `mixed`."""

    @staticmethod
    def forward(ctx: Any, drive: Tensor, U: Tensor | None, cell: Cell, recording: bool) -> Tensor:
        stack, rows, *rest = drive.shape
        units, trains = rows // cell.gates, recording and any(ctx.needs_input_grad)
        series = cell.states if trains else 1
        history = [drive.new_empty(stack, units, *rest) for _ in range(series)]
        mixed = drive.new_empty(drive.shape) if trains and U is not None else None
        memory = workspace(cell.states, units), workspace(rows + ROWS)
        _forward(history, mixed, drive, U, *memory, cell=cell)
        ctx.save_for_backward(drive, U, mixed, *history)
        ctx.cell = cell
        return history[0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_h: Tensor) -> Any:
        drive, U, mixed, *history = ctx.saved_tensors
        (_, rows, *_), units = drive.shape, to_h.shape[1]
        to_drive, to_mixed = (x if x is None else x.new_empty(x.shape) for x in (drive, mixed))
        memory = workspace(ctx.cell.states, units + ROWS), workspace(rows)
        _backward(to_drive, to_mixed, to_h, history, mixed, drive, U, *memory, cell=ctx.cell)
        if U is None or to_mixed is None:
            return to_drive, None, None, None
        later, earlier = to_mixed[:, :, 1:].flatten(2), history[0][:, :, :-1].flatten(2)
        return to_drive, product_into(U.new_empty(U.shape), later, earlier.mT), None, None


def _add_product(out: Scratch, matrix: Array, x: Scratch) -> None:
    """Add matrix @ x to `out`, which has room for some spare rows."""
    rows, columns = matrix.shape
    for top in loop(rows, step=ROWS):
        own = [matrix[(top + i).at_most(rows - 1)] for i in range(ROWS)]
        totals = [Variable(out[top + i]) for i in range(ROWS)]
        for k in loop(columns):
            right = x[k]
            for total, row in zip(totals, own, strict=True):
                total += row[k] * right
        for i, total in enumerate(totals):
            out[top + i] = total


@Kernel
def _forward(
    history: list[Array],
    mixed: Array | None,
    drive: Array,
    U: Array | None,
    states: Scratch,
    Uh_now: Scratch,
    *,
    cell: Cell,
) -> None:
    members, units, length, count = history[0].shape
    for member in loop(members):
        for part in masked_vectors(count):
            states.clear()
            for t in loop(length):
                if U:
                    Uh_now.clear()
                    with only_if(t):
                        _add_product(Uh_now, U[member], states[0])
                for unit in loop(units):
                    rows = [unit * cell.gates + gate for gate in range(cell.gates)]
                    x = [drive[member, row, t, part] for row in rows]
                    Uh = [Uh_now[row] if U else 0.0 for row in rows]
                    new = cell.step(x, Uh, [states[i, unit] for i in range(cell.states)])
                    for i, state in enumerate(new):
                        states[i, unit] = state
                    for series, state in zip(history, new, strict=False):
                        series[member, unit, t, part] = state
                    if mixed:
                        for row, gate in zip(rows, Uh, strict=True):
                            mixed[member, row, t, part] = gate


@Kernel
def _backward(
    to_drive: Array,
    to_mixed: Array | None,
    to_h: Array,
    history: list[Array],
    mixed: Array | None,
    drive: Array,
    U: Array | None,
    to_states: Scratch,
    to_Uh_now: Scratch,
    *,
    cell: Cell,
) -> None:
    (members, units, length, count), gates = history[0].shape, cell.gates

    def step(*flat: Any) -> Sequence[Any]:
        return cell.step(flat[:gates], flat[gates : 2 * gates], flat[2 * gates :])

    for member in loop(members):
        for part in masked_vectors(count):
            to_states.clear()
            for t in backwards(length):
                has_past, before = vector(t) > 0, (t - 1).at_least(0)
                for unit in loop(units):
                    rows = [unit * gates + gate for gate in range(gates)]
                    x = [drive[member, row, t, part] for row in rows]
                    Uh = [mixed[member, row, t, part] if mixed else vector(0) for row in rows]
                    old = [has_past.choose(z[member, unit, before, part], 0) for z in history]
                    to_new = [to_states[i, unit] for i in range(cell.states)]
                    to_new[0] += to_h[member, unit, t, part]
                    gradients = pull_back(step, [*x, *Uh, *old], to_new)
                    for gate, row in enumerate(rows):
                        to_drive[member, row, t, part] = gradients[gate]
                        if to_mixed:
                            to_mixed[member, row, t, part] = to_Uh_now[row] = gradients[
                                gates + gate
                            ]
                    for i, to_old in enumerate(gradients[2 * gates :]):
                        to_states[i, unit] = to_old
                if U:
                    with only_if(t):
                        _add_product(to_states[0], U[member].mT, to_Uh_now)
