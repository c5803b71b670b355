"""The delta rule, a chunk of steps at a time, as matrix products (Yang et al., 2024).

A step adds k uᵀ to the decayed state, with u = β (v - Sᵀ k). Within a chunk each u depends on the
earlier ones only through the products of their keys, so one triangular solve gives them all.
"""

import math

import torch
from torch import Tensor, exp2

from models.kernels.product import product

CHUNK = 24  # steps, or the nearest that whole tokens allow


def by_chunks(q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_alpha: Tensor | None) -> Tensor:
    """Return what `delta_rule` does, by the operations of torch."""
    length, steps = q.shape[-2], k.shape[-2] // q.shape[-2]
    tokens = math.ceil(length / math.ceil(length * steps / CHUNK))  # in a chunk
    by_step = (x.flatten(0, -3).split(tokens * steps, 1) for x in (k, v, beta))
    queries = q.flatten(0, -3).split(tokens, 1)
    gates = (
        [None] * len(queries) if log_alpha is None else log_alpha.flatten(0, -3).split(tokens, 1)
    )
    S, outputs = None, list[Tensor]()
    for chunk in zip(queries, *by_step, gates, strict=True):
        o, S = _chunk(S, len(outputs) + 1 == len(queries), *chunk)
        outputs.append(o)
    return torch.cat(outputs, 1).view(*q.shape[:-1], v.shape[-1])


def _chunk(
    S: Tensor | None,
    last: bool,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    beta: Tensor,
    log_alpha: Tensor | None,
) -> tuple[Tensor, Tensor | None]:
    """Return a chunk's outputs and the state after it. S is None where it is zero or unneeded."""
    (count, tokens, _), steps = q.shape, k.shape[1] // q.shape[1]
    token = torch.arange(tokens, device=q.device)
    # reach[t, j] is the share of step j's write that is left at token t.
    reach = (token[:, None] >= (torch.arange(tokens * steps, device=q.device) // steps)).to(q.dtype)
    overlaps, written = product(beta * k, k.mT), k
    from_q, from_k = q, k  # as they read the state that the chunk began with
    if log_alpha is not None:
        total = log_alpha.cumsum(1) / math.log(2)
        by_step = total.expand(-1, -1, steps).reshape(count, -1, 1)
        reach = exp2((total - by_step.mT) * reach) * reach
        overlaps = (torch.unflatten(overlaps, 1, (tokens, -1)) * reach.unsqueeze(2)).flatten(1, 2)
        if S is not None:
            from_q, from_k = q * exp2(total), k * exp2(by_step)
        if not last:
            written = k * reach[:, -1:].mT
    wanted = beta * (v if S is None else product(from_k, -S, v))
    u = torch.linalg.solve_triangular(overlaps, wanted, upper=False, unitriangular=True)
    o = product(product(q, k.mT) * reach, u)
    if S is None:
        return o, None if last else product(written.mT, u)
    o = product(from_q, S, o)
    if last:
        return o, None
    return o, product(written.mT, u, S if log_alpha is None else S * exp2(total[:, -1:]))
