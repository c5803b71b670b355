"""The delta rule. The compiled kernels take it step by step, with one head's state in the cache."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.compiler.arrays import Array, Scratch
from models.compiler.functions import exp
from models.compiler.kernel import Kernel, is_compiled, lane_count, workspace
from models.compiler.loops import Lanes, across, backwards, dot, loop, nested, only_if
from models.compiler.values import Index, Variable, Vector, code
from models.mixers.deltanet_chunks import by_chunks


def delta_rule(q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_alpha: Tensor | None) -> Tensor:
    """Return Sᵀ q after each token. Each tensor is (..., rows, features).

    q and log α have a row for each token, and k, v and β have one for each of its steps. A token
    sets S ← α S, and each step adds k uᵀ, with u = β (v - Sᵀ k). v may be wider than q and k.
    """
    if not is_compiled(q, k, v, beta, log_alpha):
        return by_chunks(q, k, v, beta, log_alpha)
    (*heads, length, d), rows = q.shape, k.shape[-2]
    assert k.shape == (*heads, rows, d) and beta.shape == (*v.shape[:-1], 1) == (*heads, rows, 1)
    assert rows % length == 0 and (log_alpha is None or log_alpha.shape == (*heads, length, 1))
    fused: Tensor = _DeltaRule.apply(q, k, v, beta, log_alpha)
    return fused


class _DeltaRule(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        ctx.save_for_backward(*inputs)
        (*outer, heads, length, d), values = inputs[0].shape, inputs[2].shape[-1]
        o: Tensor = inputs[0].new_empty(*outer, length, heads, values).transpose(-2, -3)
        ctx.width = width = -(-values // lane_count())
        _forward(o, inputs, workspace(d, width), width=width)
        return o

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_o: Tensor) -> Any:
        inputs, width = ctx.saved_tensors, ctx.width
        gradients = [x if x is None else torch.empty_like(x) for x in inputs]
        rows, d = inputs[1].shape[-2:]
        states, errors = workspace(rows + 1, d, width), workspace(rows, width)
        memory = states, errors, workspace(d, width), workspace(2, d)
        _backward(gradients, to_o, inputs, *memory, width=width)
        return tuple(gradients)


class _Head:
    """One head of one sequence. A row of its state is `width` vectors long."""

    def __init__(self, arrays: list[Any], head: tuple[Index, ...], width: int) -> None:
        self.q, self.k, self.v, self.beta, self.log_alpha = (x and x[head] for x in arrays)
        self.length, self.d = self.q.shape
        self.steps, lanes = self.k.shape[0] // self.length, code().lanes
        last = Lanes.up_to(self.v.shape[1], (width - 1) * lanes)
        self.parts = [*(Lanes(j * lanes) for j in range(width - 1)), last]

    def alpha(self, t: Index, step: Index) -> Vector:
        """Return the decay before a step, which only a token's first has."""
        alpha = Variable(1.0)
        if self.log_alpha:
            with only_if(step < 1):
                alpha.set(exp(self.log_alpha[t, 0]))
        return alpha

    def take_step(
        self, t: Index, step: Index, old: Scratch, new: Scratch
    ) -> tuple[list[Vector], list[Variable]]:
        """Write the next state, and return v - Sᵀ k before it, and Sᵀ q after it."""
        row, alpha = t * self.steps + step, self.alpha(t, step)
        read, output = ([Variable() for _ in self.parts] for _ in range(2))
        for i in loop(self.d):
            for j, total in enumerate(read):
                total += self.k[row, i] * old[i, j]
        errors = [self.v[row, part] - alpha * x for part, x in zip(self.parts, read, strict=True)]
        written = [self.beta[row, 0] * error for error in errors]
        for i in loop(self.d):
            key, query = self.k[row, i], self.q[t, i]
            for j, total in enumerate(output):
                new[i, j] = state = alpha * old[i, j] + key * written[j]
                total += query * state
        return errors, output


@Kernel
def _forward(o: Array, inputs: list[Any], S: Scratch, *, width: int) -> None:
    for index in nested(o.shape[:-2]):
        head = _Head(inputs, index, width)
        S.clear()
        for t, step in nested([head.length, head.steps]):
            _, output = head.take_step(t, step, S, S)
            for part, x in zip(head.parts, output, strict=True):
                o[*index, t, part] = x  # A token's later steps overwrite this.


@Kernel
def _backward(
    gradients: list[Any],
    to_o: Array,
    inputs: list[Any],
    states: Scratch,
    errors: Scratch,
    to_S: Scratch,
    terms: Scratch,
    *,
    width: int,
) -> None:
    columns = range(width)
    states[0].clear()
    for index in nested(to_o.shape[:-2]):
        head, to = _Head(inputs, index, width), _Head(gradients, index, width)
        for t, step in nested([head.length, head.steps]):
            row = t * head.steps + step
            for j, x in enumerate(head.take_step(t, step, states[row], states[row + 1])[0]):
                errors[row, j] = x
        to_S.clear()
        for t in backwards(head.length):
            g, after = [to_o[*index, t, part] for part in head.parts], states[(t + 1) * head.steps]
            for i in loop(head.d):
                terms[0, i], query = dot([after[i, j] for j in columns], g), head.q[t, i]
                for j in columns:
                    to_S[i, j] += query * g[j]
            terms[0].sum_into(to.q[t])
            for step in backwards(head.steps):
                row, alpha = t * head.steps + step, head.alpha(t, step)
                beta, error = head.beta[row, 0], [errors[row, j] for j in columns]
                to_written, to_log_alpha = [Variable() for _ in columns], Variable()
                for i in loop(head.d):
                    for j, total in enumerate(to_written):
                        total += head.k[row, i] * to_S[i, j]
                to.beta[row, 0] = across(dot(to_written, error))
                written, to_v = ([beta * x for x in xs] for xs in (error, to_written))
                for part, x in zip(head.parts, to_v, strict=True):
                    to.v[row, part] = x
                for i in loop(head.d):
                    old, to_new = ([S[i, j] for j in columns] for S in (states[row], to_S))
                    terms[1, i] = dot(to_new, written) - alpha * dot(old, to_v)
                    to_old = [alpha * (to_new[j] - head.k[row, i] * to_v[j]) for j in columns]
                    to_log_alpha += dot(to_old, old)
                    for j in columns:
                        to_S[i, j] = to_old[j]
                terms[1].sum_into(to.k[row])
                if to.log_alpha:  # Only the token's first step counts, and it is written last.
                    to.log_alpha[t, 0] = across(to_log_alpha)
