"""What a rival takes from our side: weights, batches, and the loss that it must reproduce."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from benchmarks.cases import ROUND, Case, state_of
from data import Batch, Streams
from data.tokens.vocabulary import PAD

NOISE = 0.1  # is added to each weight, since a wrong layer would hardly show at the usual start
TOLERANCE = 1e-5

Integers = NDArray[np.int64]


class Rows(NamedTuple):
    """A batch whose rows each hold one example or more, and then padding."""

    # These are (rows, time).
    tokens: Integers
    ages: Integers  # how many earlier tokens belong to the same example
    positions: Integers  # the entries of a learned table
    # These are (rows, the most that a row scores).
    scored: Integers  # the times at which there is a label
    labels: Integers  # `PAD` fills a row up, and is not scored.


class Reference:
    """Our learners of a case, with their task."""

    def __init__(self, case: Case) -> None:
        trials = case.trials()
        self.case, self.settings, self.state = case, trials[0].settings, state_of(trials)
        generator = torch.Generator().manual_seed(0)
        for p in self.state.learner.eval().parameters():
            p.data += NOISE * torch.randn(p.shape, generator=generator)

    def weights(self, seed: int) -> dict[str, NDArray[np.float32]]:
        return _member(self.state.learner, seed)

    def teacher_weights(self, seed: int) -> dict[str, NDArray[np.float32]]:
        return _member(self.state.task.f, seed)

    def rows(self, packed: bool) -> tuple[Rows, Callable[[ArrayLike], None]]:
        """Return a round's batches, with the steps in front, and a check of the loss on the first.

        Lengths are uniform up to T. A `packed` row holds examples of lengths n and T + 1 - n, so
        that no position is padding.
        """
        T, size, random = self.case.T, self.settings["train.batch_size"], np.random.default_rng(0)
        streams, examples = Streams([0], "rival"), []
        drawn = {n: self.state.task.sample_at(streams, n, size) for n in range(1, T + 1)}
        for n in random.integers(1, T + 1, ROUND * size // (1 + packed)):
            picks = [(drawn[m], random.integers(size)) for m in (n, T + 1 - n)[: 1 + packed]]
            examples.append([(x.tokens[0, 0, :, i], x.labels[0, 0, :, i]) for x, i in picks])
        first = len(examples) // ROUND
        # The first step's positions start at 0, as our learner's do outside training.
        rows = [self._row(row, random if i >= first else None) for i, row in enumerate(examples)]
        batches = Rows._make(
            _padded(x).unflatten(0, (ROUND, -1)).numpy() for x in zip(*rows, strict=True)
        )
        x, y = (_padded(z).T[None, None] for z in zip(*chain(*examples[:first]), strict=True))
        return batches, partial(self._check, batch=Batch(x, y, mask=y != PAD))

    def _row(self, examples: list[tuple[Tensor, Tensor]], random: Generator | None) -> list[Tensor]:
        tokens, labels = map(torch.cat, zip(*examples, strict=True))
        ages = positions = [torch.arange(len(x)) for x, _ in examples]
        if random and (table := self.settings.get("learner.max_positions")):
            positions = [age + random.integers(table - len(age) + 1) for age in ages]
        scored = (labels != PAD).nonzero().flatten()
        return [tokens, torch.cat(ages), torch.cat(positions), scored, labels[scored]]

    def check_on_tokens(self, losses: ArrayLike, tokens: ArrayLike) -> None:
        """Assert that these are our losses on tokens of (seeds, features, time, batch)."""
        x = torch.tensor(np.asarray(tokens)).contiguous()
        self._check(losses, Batch(x, self.state.task.f(x).y))

    @torch.no_grad()
    def _check(self, losses: ArrayLike, batch: Batch) -> None:
        ours = self.state.task.loss(self.state.learner(batch.tokens).y, batch)
        message = f"the rival is another model than ours in {self.case.name}"
        np.testing.assert_allclose(np.ravel(losses), ours.numpy(), TOLERANCE, err_msg=message)


def _padded(rows: Sequence[Tensor]) -> Tensor:
    return nn.utils.rnn.pad_sequence(list(rows), batch_first=True, padding_value=PAD)


def _member(model: nn.Module, index: int) -> dict[str, NDArray[np.float32]]:
    return {name: p[index].detach().numpy().copy() for name, p in model.named_parameters()}
