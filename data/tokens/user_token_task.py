"""A token task whose examples a user's class samples."""

from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data.batch import Batch
from data.regions import EVERYWHERE, Region
from data.streams import MANTISSA, Streams
from data.tokens.draws import ABSENT
from data.tokens.ragged import WIDEST, Ragged, make_batch, sort_by_width
from data.tokens.vocabulary import numbers
from models.user_model.adapter import BrokenRule

MAX_SYMBOLS = 100_000
SEED_WORDS = 4
TRIED_LENGTHS = 256  # of those up to T


class UserTokenTask(Ragged):
    """A task that asks a user's object for its examples, one at a time.

    It has an integer `symbols`, and `sample(length, rng)`, which gives a prompt and an answer. It
    may have the `shortest` of its lengths, and the `names` of its symbols.
    """

    def __init__(self, user_code: Any) -> None:
        self.symbols = _whole_number(user_code, "symbols", None, MAX_SYMBOLS)
        names = ["_".join(str(x).split()) or "_" for x in getattr(user_code, "names", ())]
        if names and len(names) != self.symbols:
            raise BrokenRule(f"it has {len(names)} names for {self.symbols} symbols")
        if not callable(getattr(user_code, "sample", None)):
            raise BrokenRule("a token task needs a method sample(length, rng)")
        super().__init__(names or numbers(self.symbols))
        self.shortest = _whole_number(user_code, "shortest", 1, 10**6)
        # A function, so that a copy of this task shares the user's object and does not copy it.
        self.sample_one = lambda length, rng: user_code.sample(length, rng)

    def sample(
        self, streams: Streams, length: int, count: int, region: Region = EVERYWHERE
    ) -> Batch:
        if length < self.shortest:
            raise BrokenRule(f"its shortest length is {self.shortest}, and {length} is asked for")
        choices = length - self.shortest + 1
        return self._sample_lengths(streams, self.shortest + streams.integers(choices, count))

    def sample_at(self, streams: Streams, length: int, count: int) -> Batch:
        return self._sample_lengths(streams, torch.full((streams.size, count), length))

    def widest(self, streams: Streams, T: int, test_length: int, count: int) -> list[Batch]:
        each = np.unique(np.linspace(self.shortest, T, TRIED_LENGTHS).round().astype(int))
        lengths = torch.tensor([[*each.tolist() * 4, *[test_length] * count]])
        return [
            sort_by_width(self._sample_lengths(streams, lengths)).part(-WIDEST, lengths.shape[1])
        ]

    def _sample_lengths(self, streams: Streams, lengths: Tensor) -> Batch:
        """Ask for examples, with generators seeded from the streams, which a checkpoint holds."""
        seeds = (streams.uniform(SEED_WORDS) * 2**MANTISSA).long().tolist()
        rngs = map(np.random.default_rng, seeds)
        pairs = [
            self._example(length, rng)
            for rng, theirs in zip(rngs, lengths.tolist(), strict=True)
            for length in theirs
        ]
        parts = (_padded([pair[i] for pair in pairs]) for i in range(2))
        return make_batch(*(x.unflatten(0, lengths.shape).to(streams.device) for x in parts))

    def _example(self, length: int, rng: np.random.Generator) -> list[np.ndarray]:
        pair, call = self.sample_one(length, rng), f"sample({length}, rng)"
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise BrokenRule(f"{call} must return (prompt, answer), not {pair!r:.60}")
        parts = [np.array(part) for part in pair]  # Copies, as it may fill one array again.
        for name, x in zip(("prompt", "answer"), parts, strict=True):
            if x.ndim != 1 or (x.size and x.dtype.kind not in "iub"):
                cause = f"the {name} of {call} must be a list of integers, not {x.tolist()!r:.60}"
                raise BrokenRule(cause)
            if x.size and not 0 <= x.min() <= x.max() < self.symbols:
                odd = x.min() if x.min() < 0 else x.max()
                cause = f"the {name} of {call} holds {odd}, and its {self.symbols} symbols"
                raise BrokenRule(f"{cause} are 0 to {self.symbols - 1}")
        return parts


def _whole_number(user_code: object, name: str, default: int | None, most: int) -> int:
    value = getattr(user_code, name, default)
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise BrokenRule(f"its {name} must be a whole number from 1 to {most:,}, not {value!r:.60}")
    return int(value)


def _padded(rows: list[np.ndarray]) -> Tensor:
    table = np.full((len(rows), max(map(len, rows))), ABSENT, dtype=np.int64)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return torch.from_numpy(table)
