"""AdamW and SOAP for a stack of learners, each with a learning rate of its own.

A library's SOAP would precondition across the stack and couple the learners. Here all weights lie
in one flat buffer, those of one shape side by side, so that a step is a few large operations.
The tests hold both to their references: torch's AdamW and pytorch-optimizer's SOAP.

A step has three parts. Only `update` touches the gradient, and it makes the same calls every time,
so that it can be recorded.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from models.compiler.kernel import is_compiled
from models.kernels.activations import clamp
from models.kernels.pointwise import update
from models.kernels.product import product, product_into
from models.kernels.qr import orthogonal_factor
from models.kernels.sums import member_mean
from study.settings.spec import TrainSpec
from study.trial.replay.tape import Tape
from study.trial.tensors import Parts, Tensors, as_real, as_rows, from_rows, viewed_like

Stacked = Sequence[tuple[nn.Parameter, tuple[int, ...]]]  # each with one member's shape

REFRESH_EVERY = 20  # steps between updates of SOAP's bases
MAX_SIDE = 256  # SOAP leaves a longer side of a matrix unrotated

_DECAYS: dict[str, Callable[[float], float]] = {
    "linear": lambda done: min(1.0, 2 * (1 - done)),  # flat for the first half
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "constant": lambda done: 1.0,
}


def lr_share(train: TrainSpec, step: int) -> float:
    warm = min(1.0, (step + 1) / max(1, train.warmup))
    return warm * _DECAYS[train.schedule](step / train.steps)


def _averaged(mean: Any, new: Any, gain: Any) -> Any:
    """Return a moving average, whose gain is 1 - β."""
    return mean + gain * (new - mean)


def _moments(grad: Any, m: Any, v: Any, gain1: Any, gain2: Any, floor: Any) -> tuple[Any, ...]:
    """Return Adam's two moments and its direction."""
    m, v = _averaged(m, grad, gain1), _averaged(v, grad * grad, gain2)
    return m, v, m / (v.sqrt() + floor)


def _moved(weights: Any, direction: Any, lr: Any, factor: Any) -> Any:
    return weights - direction * (lr * factor)


_at_least_one = clamp(1, math.inf)


def _clipped_share(mean_square: Any, count: Any, limit: Any) -> Any:
    norm = (mean_square * count).sqrt()
    return 1 / _at_least_one(norm / limit)


class AdamW(torch.optim.Optimizer):
    """AdamW on a stack, with `rates` by member. The parameters in `exempt` get no weight decay."""

    eps = 1e-8

    def __init__(
        self, parameters: Stacked, train: TrainSpec, rates: list[float], exempt: Collection[Tensor]
    ) -> None:
        super().__init__([p for p, _ in parameters], {})
        self.train, self.steps_taken = train, 0
        by_shape = defaultdict(list)
        for p, shape in parameters:
            parts = 1 + p.is_complex()  # A complex weight is two real ones, side by side.
            matrix = (shape[0], parts * math.prod(shape[1:])) if len(shape) > 1 else None
            by_shape[matrix, parts].append(p)
        ordered = [p for group in by_shape.values() for p in group]
        self.weights = torch.cat([as_real(p.detach()).flatten() for p in ordered])
        self.grad, self.m, self.v, self.direction, self.lr, self.decay_lr = (
            torch.zeros_like(self.weights) for _ in range(6)
        )
        self.rate, self.debias, self.floor = (self.weights.new_zeros(()) for _ in range(3))
        self.matrices: list[tuple[slice, tuple[int, int]]] = []
        self.grads: list[tuple[Tensor, Tensor]] = []
        self.buffer_views: list[tuple[Tensor, Tensor]] = []  # a parameter, its part of `weights`
        self.size = len(rates)
        self.kept: Tensors = {}  # views of all that lasts from step to step, by member
        self.rates = self.weights.new_tensor(rates)
        self._rate_views: list[Tensor] = []  # of `lr` and `decay_lr`, with a row for each member
        end, undecayed = 0, set(exempt)
        for (matrix, _), group in by_shape.items():
            first = end
            for p in group:
                span = slice(end, end := end + as_real(p).numel())
                p.data = home = viewed_like(self.weights[span], p)
                self.buffer_views.append((p, home))
                self.grads.append((p, viewed_like(self.grad[span], p)))
                for lr in (self.lr,) if p in undecayed else (self.lr, self.decay_lr):
                    self._rate_views.append(lr[span].view(self.size, -1))
                for name, moment in (("m", self.m), ("v", self.v)):
                    self.kept[f"{name}{len(self.grads)}"] = moment[span].view(self.size, -1)
            if matrix:
                self.matrices.append((slice(first, end), matrix))
        self.scale_rates(torch.ones(self.size))

    def scale_rates(self, shares: Tensor) -> None:
        """Give each member that share of its learning rate, beside the schedule that all share."""
        rates = (self.rates * shares.to(self.rates)).unsqueeze(1)
        for view in self._rate_views:
            view.copy_(rates)

    def state_dict(self) -> Tensors:
        return self.kept | {"steps": as_rows(self.steps_taken, self.size)}

    def load_state_dict(self, state_dict: Tensors) -> None:
        Parts(self.kept).load_state_dict(state_dict)
        self.steps_taken = from_rows(state_dict["steps"])

    def gradients(self) -> Tensor:
        """Return a copy of the last step's gradients, in a row for each member."""
        return torch.cat([as_real(view).reshape(self.size, -1) for _, view in self.grads], 1)

    def zero_grad(self, set_to_none: bool = False) -> None:
        """Zero the buffer and point every `p.grad` into it, as each backward pass needs."""
        self.grad.zero_()
        for p, view in self.grads:
            p.grad = view

    def prepare(self) -> None:
        self._set_scalars(self.steps_taken + 1)
        self.floor.fill_(self.eps * math.sqrt(1 - self.train.beta2 ** (self.steps_taken + 1)))

    def update(self) -> None:
        """Clip the gradient, and move the weights."""
        # A module may give its weights other memory, as an RNN's `flatten_parameters` does on a
        # GPU. They are left there, and copied to the buffer and back.
        moved = [(p.data, home) for p, home in self.buffer_views if p.data_ptr() != home.data_ptr()]
        for weights, home in moved:
            home.copy_(weights)
        if limit := self.train.clip_norm:
            self._clip(limit)
        self._update_buffer()
        for weights, home in moved:
            weights.copy_(home)

    def _clip(self, limit: float) -> None:
        gradients = self.gradients()
        mean_square = member_mean(gradients, squared=True).unsqueeze(1)
        shrink = torch.empty_like(mean_square)
        update([shrink], _clipped_share, mean_square, float(gradients.shape[1]), float(limit))
        for _, grad in self.grads:
            grad.view(self.size, -1).mul_(shrink)

    def _update_buffer(self) -> None:
        self._decay()
        self._adam(self.grad)
        self._move()

    def conclude(self) -> None:
        self.steps_taken += 1

    def _set_scalars(self, updates: int) -> None:
        beta1, beta2 = self.train.beta1, self.train.beta2
        self.rate.fill_(lr_share(self.train, self.steps_taken))
        self.debias.fill_(math.sqrt(1 - beta2**updates) / (1 - beta1**updates))

    def _adam(self, grad: Tensor) -> None:
        moments, gains = (self.m, self.v), (1.0 - self.train.beta1, 1.0 - self.train.beta2)
        update([*moments, self.direction], _moments, grad, *moments, *gains, self.floor)

    def _move(self) -> None:
        weights = self.weights
        update([weights], _moved, weights, self.direction, self.lr, self.rate * self.debias)

    def _decay(self) -> None:
        if decay := self.train.weight_decay:
            weights = self.weights
            update([weights], _moved, weights, weights, self.decay_lr, self.rate * decay)


class Soap(AdamW):
    """Adam in the eigenbases of each matrix's G Gᵀ and Gᵀ G (Vyas et al., arXiv 2409.11321).

    Vectors get plain Adam. The first gradient only sets the first bases.
    """

    eps = 1e-12

    def __init__(
        self, parameters: Stacked, train: TrainSpec, rates: list[float], exempt: Collection[Tensor]
    ) -> None:
        super().__init__(parameters, train, rates, exempt)
        self.floor.fill_(self.eps)
        self.rotated, self._refreshing = torch.zeros_like(self.grad), Tape()
        self.groups = [_Group(self, span, shape) for span, shape in self.matrices]
        for i, group in enumerate(self.groups):
            for name, sides in (("GG", group.GG), ("Q", group.Q)):
                for dim, x in sides.items():  # A group runs over its parameters, then the members.
                    self.kept[f"{name}{i}.{dim}"] = x.unflatten(0, (-1, self.size)).transpose(0, 1)

    def prepare(self) -> None:
        self._set_scalars(max(1, self.steps_taken))
        self.has_bases = self.steps_taken > 0  # A recorded step must not read the count of steps.

    def _update_buffer(self) -> None:
        if self.has_bases:
            self.rotated.copy_(self.grad)
            for group in self.groups:
                group.rotate(group.grad, out=group.rotated)
            self._adam(self.rotated)
            for group in self.groups:
                group.rotate_back(group.direction, out=group.direction)
            self._move()
            self._decay()
        for group in self.groups:
            group.observe(self.train.beta2)

    def conclude(self) -> None:
        if not self.steps_taken:
            for group in self.groups:
                group.set_first_bases()
        elif self.steps_taken % REFRESH_EVERY == 0:
            self._refresh()
        self.steps_taken += 1

    def _refresh(self) -> None:
        """Refresh all bases. With compiled kernels the calls cost most, so they go on a tape."""
        if self._refreshing.calls:
            return self._refreshing.play()
        with self._refreshing if is_compiled(self.grad) else nullcontext():
            for group in self.groups:
                group.refresh()


class _Group:
    """A group of all matrices of one shape, as views (count, rows, columns) of the flat buffers."""

    def __init__(self, soap: Soap, span: slice, shape: tuple[int, int]) -> None:
        buffers = soap.grad, soap.rotated, soap.direction, soap.m, soap.v
        views = (buffer[span].view(-1, *shape) for buffer in buffers)
        self.grad, self.rotated, self.direction, self.m, self.v = views
        sides = {dim: n for dim, n in enumerate(shape, 1) if n <= MAX_SIDE}
        self.GG = {dim: self.grad.new_zeros(len(self.grad), n, n) for dim, n in sides.items()}
        self.Q = {d: torch.zeros_like(GG) for d, GG in self.GG.items()}

    def rotate(self, x: Tensor, out: Tensor) -> None:
        x = product(self.Q[1].mT, x) if 1 in self.Q else x.clone()
        product_into(out, x, self.Q[2]) if 2 in self.Q else out.copy_(x)

    def rotate_back(self, x: Tensor, out: Tensor) -> None:
        x = product(self.Q[1], x) if 1 in self.Q else x.clone()
        product_into(out, x, self.Q[2].mT) if 2 in self.Q else out.copy_(x)

    def observe(self, beta: float) -> None:
        for dim, GG in self.GG.items():
            G = self.grad if dim == 1 else self.grad.mT
            update([GG], _averaged, GG, product(G, G.mT), 1.0 - beta)

    def set_first_bases(self) -> None:
        for dim, GG in self.GG.items():
            # eigh raises on what a diverged learner gives, which would stop its neighbours.
            finite = GG.nan_to_num(0, 0, 0).to("cpu", torch.float64)
            self.Q[dim].copy_(torch.linalg.eigh(finite).eigenvectors.flip(2))

    def refresh(self) -> None:
        """Take one round of power iteration, and move both moments to the new bases."""
        self.rotate_back(self.m, out=self.m)
        for dim, GG in self.GG.items():
            power = product(GG, self.Q[dim])
            order = (self.Q[dim] * power).sum(1).argsort(descending=True)
            self.v.copy_(self.v.gather(dim, order.unsqueeze(3 - dim).expand_as(self.v)))
            power = power.gather(2, order.unsqueeze(1).expand_as(power))
            self.Q[dim].copy_(orthogonal_factor(power))
        self.rotate(self.m, out=self.m)


OPTIMIZERS: dict[str, type[AdamW]] = {"adamw": AdamW, "soap": Soap}
