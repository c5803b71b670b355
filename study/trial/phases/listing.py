"""The phase that lists a finite class: which members agree with which, and up to what length.

Members are compared on one sample of random sequences, in float64. Two agree at a position if
their outputs there differ by no more than rounding.
"""

import copy
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from data.regions import EVERYWHERE
from data.teacher import TeacherTask
from models import Learner
from models.stacking import copy_member
from models.weight_grid import WeightGrid
from study.settings.sections.train import MAX_MEMBERS
from study.settings.spec import Spec
from study.store.formats import ClassListing
from study.trial.build import weight_grid
from study.trial.phases.phase import Phase

SEQUENCES = 64  # on which members are compared
MIXTURES = 3  # random mixtures of a position's outputs, which stand for them in comparisons
# Rounding can grow at every position, as where two unstable units cancel. To see how far, each
# member runs again with its weights changed by this share, which is 1,000 times their precision.
NUDGE = 1e-13
STACK_POSITIONS = 4096  # members in a stack, times the length that they run to
AT_ONCE = 512  # kinds whose rivals are sought together


class TooLarge(Exception):
    """A class that cannot be listed."""


class FiniteClass:
    """The class of all the models of the template's shape whose weights lie on the grid."""

    def __init__(self, template: Learner, grid: WeightGrid) -> None:
        self.digits, base = sum(p.numel() for p in template.parameters()), 2 * grid.most + 1
        if self.digits * math.log(base) > math.log(MAX_MEMBERS):
            raise TooLarge(
                f"{self.digits:,} weights of {base:,} values each make a class of "
                f"{base}^{self.digits} members, above the {MAX_MEMBERS:,} that can be listed; use "
                "a smaller model or a coarser grid"
            )
        self.template, self.values, self.size = template, grid.values(), int(base**self.digits)
        self.shapes = {name: list(p.shape[1:]) for name, p in template.named_parameters()}

    def members(self, numbers: Tensor) -> Learner:
        """Return the members with these numbers, as a stack."""
        base = len(self.values)
        places = base ** torch.arange(self.digits - 1, -1, -1)
        weights = self.values[numbers.unsqueeze(1) // places % base]
        models = copy.deepcopy(self.template)
        for buffer in models.buffers():
            buffer.data = buffer.expand(len(numbers), *buffer.shape[1:])
        columns = weights.split([p.numel() for p in models.parameters()], 1)
        for p, column in zip(models.parameters(), columns, strict=True):
            p.data = column.reshape(len(numbers), *p.shape[1:]).to(p)
        return models


class Listing(Phase):
    """The phase that picks the worst member of a finite class that fits.

    It stands for the unluckiest optimizer: if its learner generalizes, so does every member that
    fits. So it looks past T on purpose, though at sequences of its own and not at the test's.
    """

    precision = torch.float64

    @staticmethod
    def applies_to(spec: Spec) -> bool:
        return spec.train.optimizer == "listing"

    @torch.no_grad()
    def run(self, between_rounds: Callable[[], None]) -> None:
        state, spec, task = self.state, self.state.spec, self.state.task
        assert spec.learner.grid and isinstance(task, TeacherTask)
        template = copy_member(state.learner, 0, state.size).eval()
        whole = FiniteClass(template, weight_grid(spec.learner.grid))
        streams = state.streams("listing", [0])  # alike for all seeds
        tokens = task.tokens.draw(streams, spec.train.compared_length, SEQUENCES, EVERYWHERE)
        listing, kinds, faithful = _list_class(whole, task.f, tokens)
        T, worst = spec.data.train_length, listing.worst
        picks = [worst[k][T - 1] if len(worst[k]) >= T else faithful[k] for k in kinds]
        state.learner.load_state_dict(whole.members(torch.tensor(picks)).state_dict())
        state.record_fields = [{"census": listing, "teacher_kind": kind} for kind in kinds]
        batch = state.training_data.next(SEQUENCES)
        state.history.add_round(1, task.loss(state.learner(batch.tokens).y, batch))


class Outputs(NamedTuple):
    """A summary of what some members compute."""

    mixtures: Tensor  # (members, time, MIXTURES)
    rounding: Tensor  # (members, time): a difference in a mixture up to this is none
    last: Tensor  # (members, features, sequences): the outputs at the last position


def _outputs(models: Learner, tokens: Tensor) -> Outputs:
    """Run every member on `tokens`, which are those of a stack of one."""
    generator, nudged = torch.Generator().manual_seed(0), copy.deepcopy(models)
    x = tokens.expand(len(next(models.parameters())), -1, -1, -1)
    y = models(x).y
    mix = torch.randn(y.shape[1], y.shape[3], MIXTURES, generator=generator).to(y)
    for p in nudged.parameters():
        p.mul_(1 + NUDGE * torch.randn(p.shape[1:], generator=generator).to(p))
    moved = ((nudged(x).y - y).abs() + NUDGE * y.abs()).sum((1, 3))
    mixtures = torch.einsum("sftb,fbm->stm", y, mix)
    return Outputs(mixtures, moved.cummax(1).values, y[:, :, -1].clone())


def _list_class(
    whole: FiniteClass, teachers: Learner, tokens: Tensor
) -> tuple[ClassListing, list[int], list[int]]:
    """Return the listing, each teacher's kind, and each kind's member that rounds least.

    `teachers` is a stack of models that are in the class, or embed in it.
    """
    stacks = map(whole.members, torch.arange(whole.size).split(STACK_POSITIONS // tokens.shape[2]))
    parts = [*(_outputs(models, tokens) for models in stacks), _outputs(teachers, tokens)]
    everyone = Outputs._make(torch.cat(tensors).cpu() for tensors in zip(*parts, strict=True))
    groups = list(_groups_by_length(everyone))
    kinds, teacher_kinds = groups[-1][: whole.size], groups[-1][whole.size :].tolist()
    by_rounding = everyone.rounding[: whole.size, -1].argsort(descending=True, stable=True)
    faithful = dict(zip(kinds[by_rounding].tolist(), by_rounding.tolist(), strict=True))
    if not faithful.keys() >= set(teacher_kinds):
        raise ValueError("no member agrees with the teacher; lower train.compared_length")
    chosen = torch.tensor([faithful[kind] for kind in range(len(faithful))])
    worst: list[list[int]] = [[] for _ in chosen]
    errors: list[list[float]] = [[] for _ in chosen]
    for group in groups:
        for kind, rival, error in _worst_rivals(group[chosen], everyone.last[chosen]):
            worst[kind].append(faithful[rival])
            errors[kind].append(float(f"{error:.4g}"))
    listing = ClassListing(
        values=whole.values.tolist(),
        shapes=whole.shapes,
        kinds=kinds.tolist(),
        worst=worst,
        errors=errors,
    )
    return listing, teacher_kinds, chosen.tolist()


def _groups_by_length(outputs: Outputs) -> Iterator[Tensor]:
    """Yield each member's group for T = 1, 2, ...: a group agrees at every position up to T."""
    groups = torch.zeros(len(outputs.rounding), dtype=torch.int64)
    if not outputs.mixtures.isfinite().all():
        raise ValueError("some members' outputs are not finite; lower train.compared_length")
    for mixtures, rounding in zip(outputs.mixtures.unbind(1), outputs.rounding.T, strict=True):
        for x in mixtures.T:
            order = x.argsort()
            order = order[groups[order].argsort(stable=True)]
            allowed = torch.maximum(rounding[order][1:], rounding[order][:-1])
            apart = (groups[order].diff() != 0) | (x[order].diff() > allowed)
            groups = torch.zeros_like(groups).index_put_((order[1:],), apart.cumsum(0))
        yield groups


def _worst_rivals(groups: Tensor, last: Tensor) -> Iterator[tuple[int, int, float]]:
    """Yield each kind that shares its group, its worst rival, and their normalized distance.

    That rival is the kind in its group that is furthest from it at the last position.
    """
    variance, flat = last.var(2, correction=0).mean(1), last.flatten(1)
    for kinds in groups.argsort(stable=True).split(groups.bincount().tolist()):
        for start in range(0, len(kinds) if len(kinds) > 1 else 0, AT_ONCE):
            some = kinds[start : start + AT_ONCE]
            distances = torch.cdist(flat[some], flat[kinds])
            distances.diagonal(start).fill_(-1)  # None is its own rival.
            rivals = kinds[distances.argmax(1)]
            errors = (flat[some] - flat[rivals]).square().mean(1) / variance[some]
            yield from zip(some.tolist(), rivals.tolist(), errors.tolist(), strict=True)
