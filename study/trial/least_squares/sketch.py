"""The equations that a Levenberg-Marquardt step solves, and their linear model.

The equations are a random sketch, in which each sequence gives one: its residuals along one random
direction. Where an exact fit is near, about two equations for each weight determine it as well as
all of them would.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from study.trial.least_squares.residuals import Residuals
from study.trial.least_squares.samples import Rows

CORRECTIONS = 5  # at most, on one factorization
WORTH_ANOTHER = 0.7  # a correction is followed by another if it leaves at most this share of error
ROUNDING = 1e-15  # of JᵀJ's largest entry: with less damping than that, it has no factorization


class Sketch:
    """Equations in a learner's weights, whose mean square estimates its loss."""

    def __init__(self, residuals: Residuals, rows: Rows) -> None:
        self.residuals, self.rows, self.weights = residuals, rows, residuals.weights
        self.sizes = [directions.shape[3] for _, directions in rows]

    def values(self) -> Tensor:
        return torch.cat([self.residuals.projected(*row) for row in self.rows])

    def jacobian(self) -> Tensor:
        J = self.weights.new_empty(sum(self.sizes), len(self.weights))
        for part, row in zip(J.split(self.sizes), self.rows, strict=True):
            part.copy_(self.residuals.jacobian(*row))
        return J


class LinearModel:
    """A sketch's equations r, to first order around the present weights.

    `values` are those of r at these weights, if they are known.
    """

    def __init__(self, sketch: Sketch, values: Tensor | None = None) -> None:
        self.sketch, self.weights, self.origin = sketch, sketch.weights, sketch.weights.clone()
        self.at_origin = sketch.values() if values is None else values
        self.J = J = sketch.jacobian()
        # NumPy computes only half of JᵀJ, and so takes half of torch's time.
        self.gram = torch.from_numpy(J.numpy().T @ J.numpy()) if J.is_cpu else J.mT @ J
        self.diagonal = self.gram.diagonal().clone()
        self.largest = float(self.diagonal.max())
        self._values: Tensor | None = None

    def values(self) -> Tensor:
        """Return the true r at the weights that `move` has reached."""
        if self._values is None:
            self._values = self.sketch.values()
        return self._values

    def move(self, mu: float, error: Callable[[], float], decay: float = 0.0) -> float:
        """Set the weights to the w that minimizes |r|² + μ|w - origin|² + decay |w|².

        The first step is that of the linear model. Corrections then follow the curvature of r, and
        cost little, as they use the same factorization. The lowest `error` is kept and returned.
        """
        weights, self._values = self.weights.copy_(self.origin), self.at_origin
        L, failed = self._factor(mu + decay)
        lowest, best = math.inf, self.origin
        at_best: Tensor | None = self.at_origin
        for _ in range(0 if failed else CORRECTIONS):
            gradient = self.values() @ self.J + mu * (weights - self.origin) + decay * weights
            half = torch.linalg.solve_triangular(L, gradient.unsqueeze(1), upper=False)
            weights -= torch.linalg.solve_triangular(L.mT, half, upper=True)[:, 0]
            self._values = None
            before, found = lowest, error()
            if found < lowest:
                lowest, best, at_best = found, weights.clone(), self._values
            if not found < min(before, WORTH_ANOTHER * before):
                break
        weights.copy_(best)
        self._values = at_best
        return lowest

    def _factor(self, mu: float) -> tuple[Tensor, bool]:
        """Return the triangular L with L Lᵀ = JᵀJ + μI, and whether there is none."""
        if mu < ROUNDING / 2 * self.largest:  # JᵀJ has lost the weak directions, and J has not.
            damping = torch.eye(len(self.origin)).to(self.J) * math.sqrt(mu)
            return torch.linalg.qr(torch.cat([self.J, damping]), mode="r").R.mT, False
        self.gram.diagonal().copy_(self.diagonal + mu)
        L, failed = torch.linalg.cholesky_ex(self.gram)
        return L, bool(failed)
