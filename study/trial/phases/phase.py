"""What every phase of training does."""

from collections.abc import Callable
from typing import ClassVar

import torch

from study.trial.checkpointing import Parts, Stateful, Tensors
from study.trial.state import State


class Phase:
    """Owns its precision, its optimizer and its tape. It sees only the training distribution."""

    precision: ClassVar[torch.dtype] = torch.float32  # The state has it before the phase is built.

    def __init__(self, state: State, warn: Callable[[str], None]) -> None:
        self.state, self.warn = state, warn
        # All that a checkpoint holds. A phase adds whatever it keeps from one round to the next.
        self.parts: dict[str, Stateful] = {"state": state.parts}

    def state_dict(self) -> Tensors:
        return Parts(self.parts).state_dict()

    def load_state_dict(self, saved: Tensors) -> None:
        Parts(self.parts).load_state_dict(saved)

    def resume(self, saved: Tensors) -> None:
        """Makes `run` go on from a checkpoint that this phase gave."""
        self.load_state_dict(saved)

    def run(self, pause: Callable[[], None]) -> None:
        """Trains in rounds, and leaves in the state what the records should say of them.

        It calls `pause` between one round and the next, where a checkpoint may be taken.
        """
        raise NotImplementedError
