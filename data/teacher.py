"""Sequences labelled by a fixed random model."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from data.batch import Batch
from data.meters import Curves, SquaredError, Variance, label_variance
from data.regions import EVERYWHERE, Region
from data.streams import Streams
from data.task import Task
from data.user_task import check_finite
from data.vectors import Tokens
from models import Learner

PROBE_LENGTH = 10  # whatever T is, so that T does not change the teacher
PROBE_SEQUENCES = 512


def probe_tokens(tokens: Tokens, seed: int) -> Tensor:
    """Draw the batch on which a teacher is rescaled."""
    return tokens.draw(Streams([seed], "probe"), PROBE_LENGTH, PROBE_SEQUENCES, EVERYWHERE)


class Teachers(NamedTuple):
    f: Learner
    g: Learner | None  # the second teacher, where there is a gap
    gap: float  # ε
    probe: Tensor  # the tokens on which both were rescaled


class GapShare(SquaredError):
    """A meter of squared error that also gives the second teacher's share of the variance."""

    def __init__(self) -> None:
        super().__init__()
        self.gap = Variance()

    def add(self, y: Tensor, batch: Batch) -> None:
        super().add(y, batch)
        assert batch.gap is not None
        self.gap.add(batch.gap, batch)

    def curves(self) -> Curves:
        curves = super().curves()
        return curves | {"gap_share": self.gap.value() / curves["baseline"]}


class TeacherTask(Task):
    """A teacher's labels: y = f(x) or, with a gap ε, y = √(1-ε) f(x) + √ε g(x).

    g is an independent teacher, scaled to the label variance that f has on the probe.
    """

    f_weight: Tensor
    g_weight: Tensor

    def __init__(self, tokens: Tokens, teachers: Teachers) -> None:
        super().__init__()
        f, g, epsilon, probe = teachers
        self.input_dim = self.output_dim = tokens.dim
        self.tokens, self.f, self.g = tokens, f, g
        self.requires_grad_(False)
        self.teacher_parameters = sum(p.numel() for p in f.parameters())
        self.replayable &= f.replayable and (g is None or g.replayable)
        if g is not None:
            self.meter = GapShare
            ratio = label_variance(f(probe).y) / label_variance(g(probe).y)
            self.register_buffer("f_weight", torch.full((1, 1, 1, 1), math.sqrt(1 - epsilon)))
            self.register_buffer("g_weight", (epsilon * ratio).sqrt().view(1, 1, 1, 1))

    def sample(
        self, streams: Streams, length: int, count: int, region: Region = EVERYWHERE
    ) -> Batch:
        x = self.tokens.draw(streams, length, count, region)
        f = self.f(x)
        if not self.f.stackable:  # It is a user's model.
            check_finite(f.y)
        if self.g is None:
            return Batch(x, f.y, f.hidden)
        gap = self.g_weight * self.g(x).y
        return Batch(x, torch.addcmul(gap, self.f_weight, f.y), f.hidden, gap)
