"""Taking steps from a tape, once the tape has been shown to give what the step itself gives."""

from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import Tensor

from data import Streams
from study.trial.checkpointing import Stateful, snapshot
from study.trial.replay.tape import Tape, Unrecordable

TOLERANCE = 1e-4  # of a member's norm. A tape may use other kernels, which round differently.


class Replayer:
    """Records its first step, checks the replay of its second, and replays the rest.

    Where the recording is refused or the check fails, it warns and takes every step plainly, so a
    step that cannot be replayed costs time and never gives a wrong number.
    """

    def __init__(
        self,
        plain: Callable[[], None],
        outcome: Callable[[], list[Tensor]],
        state: Stateful,
        streams: list[Streams],
        warn: Callable[[str], None],
    ) -> None:
        """`plain` takes a step, drawing from `streams`, and changes nothing but `state`.

        `outcome` gives what the last step computed, with a row for each member.
        """
        self.plain, self.outcome, self.state = plain, outcome, state
        self.streams, self.warn = streams, warn
        self.tape = Tape(members=len(outcome()[0]))
        self.step: Callable[[], None] = self._record

    def release(self) -> None:
        """Frees the tape's buffers, which would otherwise wait for the garbage collector."""
        self.tape, self.step = Tape(), self.plain

    def _record(self) -> None:
        before = snapshot(self.state)
        try:
            with ExitStack() as recording:
                for streams in self.streams:
                    recording.enter_context(streams.keeping_draws())
                recording.enter_context(self.tape)
                self.plain()
            self.step = self._check
        except Unrecordable as refusal:
            self._give_up(str(refusal), before)

    def _check(self) -> None:
        """On a batch that the recording has not seen, and from the same state both times."""
        before = snapshot(self.state)
        self.plain()
        expected = [x.clone() for x in self.outcome()]
        self.state.load_state_dict(before)
        self._replay()
        if all(map(_agree, self.outcome(), expected)):
            self.step = self._replay
        else:
            self._give_up("its replay gave other numbers than the step itself", before)

    def _replay(self) -> None:
        for streams in self.streams:
            streams.draw_again()
        self.tape.play()

    def _give_up(self, cause: str, before: dict[str, Tensor]) -> None:
        self.warn(
            f"a training step cannot be replayed ({cause}). It runs without a tape, which is "
            "slower and gives the right numbers"
        )
        self.release()
        self.state.load_state_dict(before)
        self.plain()


def _agree(found: Tensor, expected: Tensor) -> bool:
    """A member that has diverged agrees with anything."""
    found, expected = (x.reshape(len(x), -1).double() for x in (found, expected))
    size, distance = (torch.linalg.vector_norm(x, dim=1) for x in (expected, found - expected))
    return bool(((distance <= TOLERANCE * size) | ~size.isfinite()).all())
