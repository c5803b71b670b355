"""The mathematics of the exact finish: a learner's residuals, and Levenberg-Marquardt steps.

A step works on a random sketch, in which each sequence gives one equation: its residuals along one
random direction. Where an exact fit is near, about two equations for each weight determine it as
well as all of them would.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call

from data import Batch
from models import Learner
from models.layers import Linear
from study.trial.state import trained_parameters
from study.trial.tensors import as_real, viewed_like

TOGETHER = 32  # sequences of a plain module's backward passes: the work grows with its square

TRIES = 6  # values of the damping, on one Jacobian
CORRECTIONS = 5  # at most, on one factorization
WORTH_ANOTHER = 0.7  # a correction is followed by another if it leaves at most this share of error
EASE, STIFFEN = 10.0, 4.0  # factors on the damping, after a success and after a failure
# A step may raise the error to this many times the lowest so far. Spare units leave long, curved
# valleys, which steps that only go down follow too slowly.
UPHILL = 1000.0
ROUNDING = 1e-15  # of JᵀJ's largest entry: with less damping than that, it has no factorization


class Residuals(nn.Module):
    """The errors whose mean square is the loss of the descent, but for a model's own penalty.

    It takes over the learner and the probe, each a stack of one: their weights become views of
    `weights`, and the learner is put in eval mode.
    """

    def __init__(self, learner: Learner, probe: Linear | None, hidden_weight: float) -> None:
        super().__init__()
        self.learner, self.probe, self.hidden_weight = learner.eval(), probe, hidden_weight
        self.trained = trained_parameters(learner, probe)
        flat = [as_real(p.data).flatten() for p in self.trained]
        self.weights = torch.cat(flat)
        for p, part in zip(self.trained, self.weights.split(list(map(len, flat))), strict=True):
            p.data = viewed_like(part, p)

    def forward(self, batch: Batch) -> Tensor:
        """Return (stack, features, time, batch), where a sequence's squares sum to its loss."""
        output = self.learner(batch.tokens)
        parts = [(output.y - batch.labels, 1.0)]
        if self.hidden_weight:
            h = output.hidden if self.probe is None else self.probe(output.hidden)
            parts.append((h - batch.hidden, self.hidden_weight))
        scaled = [x * math.sqrt(weight / (x.shape[1] * x.shape[2])) for x, weight in parts]
        return batch.scored(torch.cat(scaled, 1))

    @torch.no_grad()
    def loss(self, batches: list[Batch]) -> float:
        """Return the mean loss, or infinity where it is not a number."""
        total = sum(float(self(batch).square_().sum()) for batch in batches)
        mean = total / sum(batch.tokens.shape[3] for batch in batches)
        return math.inf if math.isnan(mean) else mean

    @torch.no_grad()
    def projected(self, batch: Batch, directions: Tensor) -> Tensor:
        """Return each sequence's residuals along its own direction, as (batch,)."""
        return torch.sum(self(batch) * directions, (0, 1, 2))

    def jacobian(self, batch: Batch, directions: Tensor) -> Tensor:
        """Return the derivatives of `projected`, as (batch, weights)."""
        if self.learner.stackable:
            return self._as_a_stack(batch, directions)
        parts = [slice(i, i + TOGETHER) for i in range(0, batch.tokens.shape[3], TOGETHER)]
        with torch.backends.cudnn.flags(enabled=False):  # Its RNNs have no gradient in eval mode.
            rows = [self._pass_by_pass(batch.picked(x), directions[..., x]) for x in parts]
        return torch.cat(rows)

    def _as_a_stack(self, batch: Batch, directions: Tensor) -> Tensor:
        """Give each sequence a copy of the learner, so that one backward pass yields every row."""
        count = batch.tokens.shape[3]
        copies = {
            name: x.detach().expand(count, *x.shape[1:]).requires_grad_(x.requires_grad)
            for name, x in self.state_dict(keep_vars=True).items()
        }
        apart = Batch._make(None if x is None else x.transpose(0, 3).contiguous() for x in batch)
        residuals = functional_call(self, copies, (apart,))
        weights = [copies[name] for name, p in self.named_parameters() if p.requires_grad]
        along = directions.transpose(0, 3)
        parts = torch.autograd.grad(residuals, weights, along, materialize_grads=True)
        return torch.cat([x.reshape(count, -1) for x in parts], 1)

    def _pass_by_pass(self, batch: Batch, directions: Tensor) -> Tensor:
        """Take a plain module's backward pass for each sequence, which torch runs side by side."""
        along = (self(batch) * directions).sum((0, 1, 2))
        # With a term for every weight, one that the model never uses has a derivative too.
        along = along + 0 * sum(p.sum().real for p in self.trained)
        each = torch.eye(len(along)).to(along)
        gradient = partial(torch.autograd.grad, along, self.trained, retain_graph=True)
        try:
            parts = list(gradient(each, is_grads_batched=True))
        except RuntimeError:  # A backward pass of the user's own, as through NumPy, may not batch.
            parts = [torch.stack(x) for x in zip(*map(gradient, each), strict=True)]
        return torch.cat([as_real(x).reshape(len(along), -1) for x in parts], 1)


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
        J = self.J  # NumPy computes only half of JᵀJ, and so takes half of torch's time.
        self.gram = torch.from_numpy(J.numpy().T @ J.numpy()) if J.is_cpu else J.mT @ J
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
