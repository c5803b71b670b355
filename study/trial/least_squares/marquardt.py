"""A Levenberg-Marquardt step, on a random sketch of the residuals.

Each sequence gives one equation: its residuals along one random direction. Where an exact fit is
near, about two equations for each weight determine it as well as all of them would.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from data import Batch
from study.trial.least_squares.residuals import Residuals

TRIES = 6  # values of the damping, on one Jacobian
CORRECTIONS = 5  # at most, on one factorization
WORTH_ANOTHER = 0.7  # a correction is followed by another if it leaves at most this share of error
EASE, STIFFEN = 10.0, 4.0  # factors on the damping, after a success and after a failure
# A step may raise the error to this many times the lowest so far. Spare units leave long, curved
# valleys, which steps that only go down follow too slowly.
UPHILL = 1000.0
ROUNDING = 1e-15  # of JᵀJ's largest entry: with less damping than that, it has no factorization


class SolverState(NamedTuple):
    error: float  # at the present weights
    lowest: float  # so far
    damping: float  # μ, as a multiple of the lowest error


class Sketch:
    """The residuals' linear model at the present weights. Each direction has entries of ±1."""

    def __init__(self, residuals: Residuals, rows: list[tuple[Batch, Tensor]]) -> None:
        self.residuals, self.rows = residuals, rows
        self.origin, self.at_origin = residuals.weights.clone(), self._projected()
        self.J = self.origin.new_empty(len(self.at_origin), len(self.origin))
        sizes = [directions.shape[3] for _, directions in rows]
        for part, row in zip(self.J.split(sizes), rows, strict=True):
            part.copy_(residuals.jacobian(*row))
        self.gram = _gram(self.J)
        self.diagonal = self.gram.diagonal().clone()

    def step(self, error: Callable[[], float], now: SolverState) -> SolverState:
        """Take a step, judged by `error`: the loss on sequences that are not in the sketch."""
        damping = max(now.damping, ROUNDING * float(self.diagonal.max()) / now.lowest)
        for _ in range(TRIES):
            found = self._solve(damping * now.lowest, error)
            if found < now.lowest:
                return SolverState(found, found, damping / EASE)
            if found < max(now.error, UPHILL * now.lowest):
                return SolverState(found, now.lowest, damping * math.sqrt(STIFFEN))
            damping *= STIFFEN
        self.residuals.weights.copy_(self.origin)
        return now._replace(damping=damping)

    def _solve(self, mu: float, error: Callable[[], float]) -> float:
        """Move the weights by the d that minimizes |r(origin + d)|² + μ|d|², and return the error.

        The first d solves (JᵀJ + μI) d = -Jᵀr. Corrections then follow the residuals' curvature,
        and cost little, as they use the same factorization.
        """
        weights = self.residuals.weights.copy_(self.origin)
        self.gram.diagonal().copy_(self.diagonal + mu)
        L, failed = torch.linalg.cholesky_ex(self.gram)
        lowest, best = math.inf, self.origin
        for number in range(0 if failed else CORRECTIONS):
            r = self._projected() if number else self.at_origin
            gradient = (r @ self.J + mu * (weights - self.origin)).unsqueeze(1)
            half = torch.linalg.solve_triangular(L, gradient, upper=False)
            weights -= torch.linalg.solve_triangular(L.mT, half, upper=True)[:, 0]
            before, found = lowest, error()
            if found < lowest:
                lowest, best = found, weights.clone()
            if not found < WORTH_ANOTHER * before:
                break
        weights.copy_(best)
        return lowest

    def _projected(self) -> Tensor:
        return torch.cat([self.residuals.projected(*row) for row in self.rows])


def _gram(J: Tensor) -> Tensor:
    """Return JᵀJ. NumPy computes only half of it, and so takes half of torch's time."""
    return torch.from_numpy(J.numpy().T @ J.numpy()) if J.is_cpu else J.mT @ J
