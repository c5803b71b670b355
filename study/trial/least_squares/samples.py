"""One member's training data, as the finish draws them."""

from torch import Tensor

from data import Batch, Streams, Task
from data.feeds import Feed, FiniteFeed
from study.settings.estimates import FINISH_CHUNK
from study.trial.build import training_region
from study.trial.state import State

YARDSTICK = 512  # sequences, where the data are endless


class Samples:
    """Labels keep their noise, and a finite set is never left.

    Each draw has a stream of its own, so that a checkpoint need not hold any.
    """

    def __init__(self, state: State, member: int, task: Task) -> None:
        self.state, self.spec, self.task = state, state.specs[member], task
        self.finite: Batch | None = None
        if self.spec.data.train_size:
            feed = state.feed()
            assert isinstance(feed, FiniteFeed)
            self.finite = Batch._make(None if x is None else x[member, None] for x in feed.all)

    def yardstick(self) -> list[Batch]:
        """The sequences that judge every step and every attempt. A finite set serves whole."""
        if self.finite is None:
            return self.draw("yardstick", YARDSTICK)
        size = self.finite.tokens.shape[3]
        return [
            self.finite.part(start, start + FINISH_CHUNK) for start in range(0, size, FINISH_CHUNK)
        ]

    def draw(self, name: str, count: int) -> list[Batch]:
        counts = [min(FINISH_CHUNK, count - start) for start in range(0, count, FINISH_CHUNK)]
        if (finite := self.finite) is not None:
            streams, size = self._streams(f"picks of {name}"), finite.tokens.shape[3]
            picks = [streams.integers(size, n)[0] for n in counts]
            return [finite.picked(i) for i in picks]
        data, state = self.spec.data, self.state
        feed = Feed(
            self.task,
            [self.spec.seed],
            data.train_length,
            training_region(data),
            [data.label_noise],
            state.device,
            state.dtype,
            draw=f" for {name}",
        )
        return [feed.next(n) for n in counts]

    def rows(self, name: str, count: int, features: int) -> list[tuple[Batch, Tensor]]:
        """Sequences, each with a direction of ±1 among its residuals."""
        streams = self._streams(f"directions of {name}")
        return [
            (batch, streams.uniform(features, *batch.labels.shape[2:]).round_().mul_(2).sub_(1))
            for batch in self.draw(name, count)
        ]

    def _streams(self, purpose: str) -> Streams:
        return Streams([self.spec.seed], purpose, self.state.device, dtype=self.state.dtype)
