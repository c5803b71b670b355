"""What the scheduler tells the rest of the program."""

from typing import Protocol

from study.settings.trials import Trial
from study.store.formats import Failure, Record


class Listener(Protocol):
    def more(self) -> list[Trial]:
        """Trials that have become due since the last call."""
        ...

    def started(self, stack: list[Trial]) -> None: ...

    def progressed(self, stack: list[Trial], step: int, losses: list[float]) -> None: ...

    def finished(self, record: Record, weights: bytes) -> None: ...

    def failed(self, failure: Failure) -> None: ...
