"""A learner's residuals, as a function of one vector of weights, and their derivatives."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call

from data import Batch
from models import Learner
from models.layers import Linear
from study.trial.state import trained_parameters
from study.trial.tensors import as_real, viewed_like

TOGETHER = 32  # sequences of a plain module's backward passes: the work grows with its square


class Residuals(nn.Module):
    """The errors whose mean square is the loss of the descent, but for a model's own penalty.

    It takes over the learner and the probe, each a stack of one: their weights become views of
    `weights`, and the learner is put in eval mode.
    """

    def __init__(self, learner: Learner, probe: Linear | None, hidden_weight: float) -> None:
        super().__init__()
        self.learner, self.probe, self.hidden_weight = learner.eval(), probe, hidden_weight
        self.trained = trained_parameters(learner, probe)
        self.whitening: Tensor | None = None  # a matrix that is applied to the outputs' errors
        flat = [as_real(p.data).flatten() for p in self.trained]
        self.weights = torch.cat(flat)
        for p, part in zip(self.trained, self.weights.split(list(map(len, flat))), strict=True):
            p.data = viewed_like(part, p)

    def forward(self, batch: Batch) -> Tensor:
        """Return (stack, features, time, batch), where a sequence's squares sum to its loss."""
        output = self.learner(batch.tokens)
        errors = output.y - batch.labels
        if self.whitening is not None:
            errors = torch.einsum("gf,sftb->sgtb", self.whitening, errors)
        parts = [(errors, 1.0)]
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

    def gradient(self, function: Callable[[], Tensor]) -> Tensor:
        """Return the derivatives of a number that `function` computes from the learner."""
        with torch.backends.cudnn.flags(enabled=False):
            parts = torch.autograd.grad(function(), self.trained, materialize_grads=True)
        return torch.cat([as_real(x).flatten() for x in parts])

    def _as_a_stack(self, batch: Batch, directions: Tensor) -> Tensor:
        """Give each sequence a copy of the learner, so that one backward pass yields every row."""
        count = batch.tokens.shape[3]
        copies = {
            name: x.detach().expand(count, *x.shape[1:]).requires_grad_(x.requires_grad)
            for name, x in self.state_dict(keep_vars=True).items()
        }
        apart = Batch._make(None if x is None else x.transpose(0, 3).contiguous() for x in batch)
        residuals = functional_call(self, copies, (apart,), tie_weights=False)
        weights = [copies[name] for name, p in self.named_parameters() if p.requires_grad]
        # Given the directions as `grad_outputs`, torch would import SymPy to check their shape.
        along = torch.sum(residuals * directions.transpose(0, 3))
        parts = torch.autograd.grad(along, weights, materialize_grads=True)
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
