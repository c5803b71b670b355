"""Listing a finite class whole: which members agree with which, and up to what length.

Members are compared on one sample of random sequences, in float64. Two agree at a position if
their outputs there differ by no more than rounding.
"""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from models import Learner
from models.weight_grid import WeightGrid
from study.settings.training import MAX_MEMBERS
from study.store.formats import ClassListing

MIXTURES = 3  # random mixtures of a position's outputs, which stand for them in comparisons
# Rounding can grow at every position, as where two unstable units cancel. To see how far, each
# member runs again with its weights changed by this share, which is 1,000 times their precision.
NUDGE = 1e-13
STACK_POSITIONS = 4096  # members in a stack, times the length that they run to
AT_ONCE = 512  # kinds whose rivals are sought together


class Behaviour(NamedTuple):
    """What some members compute."""

    mixtures: Tensor  # (members, time, MIXTURES)
    rounding: Tensor  # (members, time): a difference in a mixture up to this is none
    last: Tensor  # (members, features, sequences): the outputs at the last position

    @staticmethod
    @torch.no_grad()
    def of(models: Learner, tokens: Tensor) -> "Behaviour":
        """`tokens` is for a stack of one, and every member gets it."""
        generator, nudged = torch.Generator().manual_seed(0), copy.deepcopy(models)
        x = tokens.expand(len(next(models.parameters())), -1, -1, -1)
        y = models(x).y
        mix = torch.randn(y.shape[1], y.shape[3], MIXTURES, generator=generator).to(y)
        for p in nudged.parameters():
            p.mul_(1 + NUDGE * torch.randn(p.shape[1:], generator=generator).to(p))
        moved = ((nudged(x).y - y).abs() + NUDGE * y.abs()).sum((1, 3))
        mixtures = torch.einsum("sftb,fbm->stm", y, mix)
        return Behaviour(mixtures, moved.cummax(1).values, y[:, :, -1].clone())

    @staticmethod
    def joined(parts: list["Behaviour"]) -> "Behaviour":
        return Behaviour._make(torch.cat(tensors).cpu() for tensors in zip(*parts, strict=True))


class TooLarge(Exception):
    """A class that cannot be listed."""


class FiniteClass:
    """All the models of the template's shape whose weights lie on the grid."""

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
        """As a stack."""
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


class Listed(NamedTuple):
    census: ClassListing
    teacher_kinds: list[int]
    faithful: list[int]  # by kind: the member whose outputs suffer least from rounding


def list_class(whole: FiniteClass, teachers: Learner, tokens: Tensor) -> Listed:
    """`teachers` is a stack of models that are in the class, or embed in it."""
    stacks = map(whole.members, torch.arange(whole.size).split(STACK_POSITIONS // tokens.shape[2]))
    behaviours = [Behaviour.of(models, tokens) for models in stacks]
    everyone = Behaviour.joined([*behaviours, Behaviour.of(teachers, tokens)])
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
    census = ClassListing(
        values=whole.values.tolist(),
        shapes=whole.shapes,
        kinds=kinds.tolist(),
        worst=worst,
        errors=errors,
    )
    return Listed(census, teacher_kinds, chosen.tolist())


def _groups_by_length(behaviour: Behaviour) -> Iterator[Tensor]:
    """For T = 1, 2, ...: numbers the members, alike where they agree at every position up to T."""
    groups = torch.zeros(len(behaviour.rounding), dtype=torch.int64)
    if not behaviour.mixtures.isfinite().all():
        raise ValueError("some members' outputs are not finite; lower train.compared_length")
    for mixtures, rounding in zip(behaviour.mixtures.unbind(1), behaviour.rounding.T, strict=True):
        for x in mixtures.T:
            order = x.argsort()
            order = order[groups[order].argsort(stable=True)]
            allowed = torch.maximum(rounding[order][1:], rounding[order][:-1])
            apart = (groups[order].diff() != 0) | (x[order].diff() > allowed)
            groups = torch.zeros_like(groups).index_put_((order[1:],), apart.cumsum(0))
        yield groups


def _worst_rivals(groups: Tensor, last: Tensor) -> Iterator[tuple[int, int, float]]:
    """For each kind that shares its group: the kind there that is furthest from it at the last
    position, and the normalized error between them.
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
