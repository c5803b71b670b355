"""A task of the user's own."""

from collections.abc import Callable

from torch import Tensor

from data.batch import Batch
from data.regions import EVERYWHERE, Region
from data.streams import Streams
from data.task import Task
from data.vectors import Tokens
from models.adapter import batch_first


class Labelled(Task):
    """y = label(x), from (batch, time, dim) to (batch, time, features) or to (batch, time)."""

    replayable = False  # Plain code may branch on its inputs.

    def __init__(self, tokens: Tokens, label: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.tokens, self.label, self.input_dim = tokens, label, tokens.dim
        self.output_dim = self.sample(Streams([0], "sizes"), 2, 3).labels.shape[1]

    def sample(
        self, streams: Streams, length: int, count: int, region: Region = EVERYWHERE
    ) -> Batch:
        x = self.tokens.draw(streams, length, count, region)
        return Batch(x, batch_first(self.label, x).detach())
