"""Measuring whether a learner's hidden state is a linear map, or a permutation, of the teacher's.

States are (features, positions, sequences). Maps are fitted on the first half of the sequences and
scored on the second, in float64.
"""

import numpy as np
import torch
from torch import Tensor

from study.support.imports import import_alone

# Added to a correlation matrix. It silences directions that hold only float32 rounding.
RIDGE = 1e-12
POSITIONS_AT_ONCE = 8  # keeps the float64 copies in a CPU's cache


States = dict[str, Tensor]  # of the "teacher", the "learner" and the "untrained" one, by member


def identify(fit: States, test: States, member: int, permutes: bool) -> dict[str, float]:
    """Return a member's scores, from the states on the sequences of the fit and of the test."""
    learner, teacher, untrained = (test[x][member] for x in ("learner", "teacher", "untrained"))
    near = fit["learner"][member], fit["teacher"][member]
    scores = {
        "r2": float(r2_by_position(learner, teacher).nanmean()),
        "r2_untrained": float(r2_by_position(untrained, teacher).nanmean()),
        "r2_transfer": r2_transfer(*near, learner[:, -1:], teacher[:, -1:]),
    }
    if permutes:
        scores["mcc"] = matched_correlation(learner, teacher)
        scores["mcc_untrained"] = matched_correlation(untrained, teacher)
    return scores


def _halves(states: Tensor) -> tuple[Tensor, Tensor]:
    half = states.shape[-1] // 2
    return states[..., :half], states[..., half:]


def _r2(x: Tensor, y: Tensor, x_new: Tensor, y_new: Tensor) -> Tensor:
    """Regress y on x with an intercept, and score each row of `y_new`: (..., features, n)."""
    x_mean, y_mean = x.mean(-1, keepdim=True), y.mean(-1, keepdim=True)
    x = x - x_mean
    gram = x @ x.mT
    norms = gram.diagonal(0, -2, -1).sqrt().unsqueeze(-1)
    norms = torch.where(norms > 0, norms, 1)
    ridge = RIDGE * torch.eye(x.shape[-2], dtype=x.dtype, device=x.device)
    cross = x @ (y - y_mean).mT / norms
    weights = torch.linalg.solve_ex(gram / norms / norms.mT + ridge, cross).result / norms
    residual = (weights.mT @ (x_new - x_mean)).add_(y_mean).sub_(y_new).square_().sum(-1)
    total = (y_new - y_new.mean(-1, keepdim=True)).square_().sum(-1)
    # A constant unit of the teacher has no R². A learner whose state overflowed has the worst.
    scores = (1 - residual / total).nan_to_num(-torch.inf, neginf=-torch.inf)
    return torch.where(total > 0, scores, torch.nan)


def r2_by_position(learner: Tensor, teacher: Tensor) -> Tensor:
    """Return the R² of a separate map at each position, averaged over the teacher's units."""
    scores = []
    at_once = POSITIONS_AT_ONCE if learner.is_cpu else learner.shape[1]
    for x, y in zip(learner.split(at_once, 1), teacher.split(at_once, 1), strict=True):
        (x, x_new), (y, y_new) = (map(_by_position, _halves(states)) for states in (x, y))
        scores.append(_r2(x, y, x_new, y_new).nanmean(1))
    return torch.cat(scores)


def _by_position(states: Tensor) -> Tensor:
    return states.transpose(0, 1).to(torch.float64, memory_format=torch.contiguous_format)


def _pooled(states: Tensor) -> Tensor:
    return states.flatten(1).double()


def r2_transfer(
    learner: Tensor, teacher: Tensor, learner_far: Tensor, teacher_far: Tensor
) -> float:
    """Return the R² on the far states of one map, fitted at all positions of the near ones."""
    x, y = (_pooled(_halves(states)[0]) for states in (learner, teacher))
    x_new, y_new = (_pooled(_halves(states)[1]) for states in (learner_far, teacher_far))
    return float(_r2(x, y, x_new, y_new).nanmean())


def matched_correlation(learner: Tensor, teacher: Tensor) -> float:
    """Return the mean |correlation| of each teacher unit with the learner unit assigned to it.

    The sign is dropped as units come back flipped: σ(-a) = 1 - σ(a). An unmatched unit scores 0.
    """
    assign = import_alone("scipy.optimize", "_lsap").linear_sum_assignment
    (x, x_new), (y, y_new) = _halves(learner), _halves(teacher)
    rows, columns = assign(_correlations(y, x), maximize=True)
    return float(_correlations(y_new, x_new)[rows, columns].sum() / len(teacher))


def _correlations(a: Tensor, b: Tensor) -> np.ndarray:
    a, b = _pooled(a), _pooled(b)
    a, b = a - a.mean(1, keepdim=True), b - b.mean(1, keepdim=True)
    scaled = a @ b.T / torch.outer(a.norm(dim=1), b.norm(dim=1))
    return scaled.abs().nan_to_num(0, 0, 0).cpu().numpy()
