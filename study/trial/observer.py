"""The messages from a running stack to whoever started it."""

import math
import warnings

from study.store.checkpoints import Checkpoint
from study.store.formats import Finished


class Observer:
    """An observer that asks for no checkpoints, ignores progress and gives Python's warnings."""

    progress_seconds = 3.0
    checkpoint_seconds = math.inf

    def progressed(self, step: int, share: float, losses: dict[str, float]) -> None:
        """Receive the share of training that is done, and the latest losses by trial id."""

    def saved(self, checkpoints: list[Checkpoint]) -> None:
        """Receive checkpoints. A trial that is given one as its start goes on from there."""

    def trained(self, untested: list[Finished]) -> None:
        """Receive learners before their test. If that fails, each can start another try."""

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)
