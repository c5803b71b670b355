"""Sequences as text, for people to read."""

from typing import NamedTuple

from torch import Tensor

from data.batch import Batch

FEATURES = 3  # of a vector that are written out


class Mistake(NamedTuple):
    """A wrongly answered example. Each field holds tokens with spaces between them."""

    prompt: str
    answer: str
    given: str  # the learner's token at each place of the answer, after the right ones before it


def numbers_as_text(batch: Batch) -> list[str]:
    def word(x: Tensor) -> str:
        if len(x) > 1 and x.eq(x.bool()).all():
            return "+".join(f"#{i}" for i in x.nonzero().flatten().tolist())  # one-hot parts
        shown = ",".join(f"{a:.2g}" for a in x[:FEATURES].tolist())
        return f"{shown},…" if len(x) > FEATURES else shown

    tokens, labels = (x[0].permute(2, 1, 0) for x in (batch.tokens, batch.labels))
    return [
        " ".join(f"{word(x)}[{word(y)}]" for x, y in zip(*sequence, strict=True))
        for sequence in zip(tokens, labels, strict=True)
    ]
