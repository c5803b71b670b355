"""What the scheduler asks of the rest of the program, and what it tells it."""

from collections.abc import Hashable
from typing import Protocol

from study.settings.estimates import Cost
from study.settings.trials import Trial
from study.store.checkpoints import Checkpoint, Start
from study.store.formats import Failure, Finished, Record


class Listener(Protocol):
    def more(self) -> list[Trial]:
        """Trials that have become due since the last call."""
        ...

    def stage(self, trial: Trial) -> Hashable:
        """Equal for trials that have come equally far."""
        ...

    def cost(self, trial: Trial) -> Cost: ...

    def start(self, trial: Trial) -> Start | None:
        """What the trial can go on from now, if anything."""
        ...

    def waiting(self, text: str) -> None:
        """Says why nothing is running."""
        ...

    def started(self, stack: list[Trial]) -> None: ...

    def progressed(self, step: int, share: float, losses: dict[str, float]) -> None: ...

    def saved(self, checkpoints: list[Checkpoint]) -> None: ...

    def trained(self, untested: list[Finished]) -> None:
        """If their test fails, they need not train again."""
        ...

    def printed(self, stack: list[Trial], text: str) -> None:
        """All that the user's code has printed so far."""
        ...

    def warn(self, text: str) -> None: ...

    def finished(self, record: Record, weights: bytes) -> None: ...

    def failed(self, failure: Failure) -> None: ...
