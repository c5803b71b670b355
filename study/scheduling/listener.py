"""The interface between the scheduler and the rest of a run."""

from collections.abc import Hashable
from typing import Protocol

from study.settings.estimates import Cost
from study.settings.trials import Trial
from study.store.checkpoints import Checkpoint, Start
from study.store.formats import Failure, Finished, Record


class Listener(Protocol):
    def more(self) -> list[Trial]:
        """Return the trials that have become due since the last call."""

    def stage(self, trial: Trial) -> Hashable:
        """Return a key that is equal for trials that have come equally far."""

    def cost(self, trial: Trial) -> Cost: ...

    def start(self, trial: Trial) -> Start | None:
        """Return the checkpoint or the trained learner that the trial can resume from, if any."""

    def waiting(self, text: str) -> None:
        """Tell the user why nothing is running."""

    def started(self, stack: list[Trial]) -> None: ...

    def progressed(self, step: int, share: float, losses: dict[str, float]) -> None: ...

    def saved(self, checkpoints: list[Checkpoint]) -> None: ...

    def trained(self, untested: list[Finished]) -> None:
        """Keep trained learners, so that they need not train again if their test fails."""

    def printed(self, stack: list[Trial], text: str) -> None:
        """Keep all that the user's code has printed so far."""

    def warn(self, text: str) -> None: ...

    def finished(self, record: Record, weights: bytes) -> None: ...

    def failed(self, failure: Failure) -> None: ...
