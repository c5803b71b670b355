"""Finite automata, labelled at every position. Symbols are uniform, and tokens are one-hot."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from data.batch import Batch
from data.meters import Accuracy
from data.regions import EVERYWHERE, Region
from data.streams import Streams
from data.task import Task

MODULUS = 5


class Automaton(Task):
    """A finite automaton that starts in `states[0]`.

    A symbol has one part for each number in `parts`, from 0 to below that number.
    """

    meter = Accuracy
    # Centred, the tokens of two symbols would be opposites, and would give an RNN no bias.
    token_centre = 0.0
    moves: Tensor
    labels: Tensor
    tokens: Tensor

    def __init__(
        self,
        states: Sequence[Any],
        parts: Sequence[int],
        move: Callable[..., Any],
        label: Callable[[Any], int] = int,
    ) -> None:
        super().__init__()
        symbols = torch.cartesian_prod(*map(torch.arange, parts)).view(-1, len(parts))
        one_hot = [torch.eye(size)[part] for size, part in zip(parts, symbols.T, strict=True)]
        moves = [[states.index(move(q, *symbol)) for symbol in symbols.tolist()] for q in states]
        labels = [label(state) for state in states]
        self.register_buffer("tokens", torch.cat(one_hot, 1).T, persistent=False)
        self.register_buffer("moves", torch.tensor(moves), persistent=False)
        self.register_buffer("labels", torch.tensor(labels), persistent=False)
        self.input_dim, self.output_dim = sum(parts), max(labels) + 1

    def sample(
        self, streams: Streams, length: int, count: int, region: Region = EVERYWHERE
    ) -> Batch:
        symbols = streams.integers(self.moves.shape[1], length, count)
        visited = [torch.zeros_like(symbols[:, 0])]
        for symbol in symbols.unbind(1):
            visited.append(self.moves[visited[-1], symbol])
        states = torch.stack(visited[1:], 1).unsqueeze(1)
        each = torch.arange(len(self.moves), device=states.device).view(-1, 1, 1)
        tokens = self.tokens[:, symbols].transpose(0, 1)
        return Batch(tokens, self.labels[states], hidden=(states == each).to(tokens.dtype))

    def loss(self, y: Tensor, batch: Batch) -> Tensor:
        errors = nn.functional.cross_entropy(y, batch.labels[:, 0], reduction="none")
        return batch.per_scored(batch.scored(errors.unsqueeze(1)).mean((1, 2, 3)))

    def example(self, batch: Batch, y: Tensor) -> dict[str, Tensor]:
        return super().example(batch, y.argmax(1, keepdim=True))


def parity() -> Automaton:
    """Label whether the ones so far are odd in number: 1, 0, 1, 1 gives 1, 1, 0, 1."""
    return Automaton([0, 1], [2], lambda q, bit: q ^ bit)


def even_pairs() -> Automaton:
    """Label whether the pairs 01 and 10 so far are even in number: 0, 1, 1, 0 gives 1, 0, 0, 1.

    They are when the first and the last bit agree, so a state is those two.
    """
    states = [(), (0, 0), (0, 1), (1, 0), (1, 1)]
    return Automaton(
        states, [2], lambda q, bit: (q[0] if q else bit, bit), lambda q: int(q[:1] == q[1:])
    )


def cycle_navigation() -> Automaton:
    """Label the place on a cycle of five, with steps -1, 0 and +1: -1, -1, +1 gives 4, 3, 4."""
    return Automaton(range(MODULUS), [3], lambda q, step: (q + step - 1) % MODULUS)


def modular_arithmetic() -> Automaton:
    """Calculate from 0, left to right, modulo 5: the tokens +3, ×4, -4 give 3, 2, 3."""
    return Automaton(
        range(MODULUS), [3, MODULUS], lambda q, sign, n: (q + n, q - n, q * n)[sign] % MODULUS
    )
