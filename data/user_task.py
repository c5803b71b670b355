"""A task on vectors that a user's function labels."""

from collections.abc import Callable

from torch import Tensor

from data.batch import Batch
from data.regions import EVERYWHERE, Region
from data.streams import Streams
from data.task import Task
from data.vectors import Tokens
from models.user_model.adapter import BrokenRule, batch_first


class UserTask(Task):
    """A task whose labels a user's function gives.

    The function maps (batch, time, dim) to (batch, time, features) or to (batch, time).
    """

    replayable = False  # Plain code may branch on its inputs.

    def __init__(self, tokens: Tokens, user_code: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        # A function, so that a copy of this task shares the user's object and does not copy it.
        self.tokens, self.label, self.input_dim = tokens, lambda x: user_code(x), tokens.dim
        self.output_dim = self.sample(Streams([0], "sizes"), 2, 3).labels.shape[1]

    def sample(
        self, streams: Streams, length: int, count: int, region: Region = EVERYWHERE
    ) -> Batch:
        x = self.tokens.draw(streams, length, count, region)
        return Batch(x, check_finite(batch_first(self.label, x).detach()))


def check_finite(labels: Tensor) -> Tensor:
    """Return a user's labels, or raise if any is not finite, as a learner would be blamed."""
    if not (is_finite := labels.isfinite()).all():
        first = int((~is_finite).any(3).any(1).any(0).nonzero()[0]) + 1
        raise BrokenRule(f"its labels are not finite, first at position {first}")
    return labels
