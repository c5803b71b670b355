"""The interface of a phase of training."""

from collections.abc import Callable
from typing import ClassVar

import torch

from study.settings.spec import Spec
from study.trial.state import State
from study.trial.tensors import Parts


class Phase(Parts):
    """A stretch of training with its own precision, which sees only the training distribution.

    A checkpoint holds its `parts`, to which it adds whatever it keeps from one round to the next.
    """

    precision: ClassVar[torch.dtype] = torch.float32  # The state has it before the phase is built.

    def __init__(self, state: State, warn: Callable[[str], None]) -> None:
        super().__init__({"state": state})
        self.state = state
        # Whether `run` has returned early, so that the running members go on as a smaller stack.
        self.paused = False

    @staticmethod
    def applies_to(spec: Spec) -> bool:
        raise NotImplementedError

    def run(self, between_rounds: Callable[[], None]) -> None:
        """Train the members that have not stopped. `between_rounds` may take a checkpoint."""
        raise NotImplementedError
