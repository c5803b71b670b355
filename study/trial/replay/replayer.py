"""Taking steps from a tape, once the tape has been shown to give what the step itself gives."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from study.trial.replay.calls import Call
from study.trial.replay.graph import as_graph
from study.trial.replay.guard import Guard, run_traced
from study.trial.replay.tape import Tape, Unrecordable
from study.trial.tensors import Parts, Tensors, snapshot

TOLERANCE = 1e-4  # of a member's norm. A tape may use other kernels, which round differently.


@dataclass
class Replayer:
    """A step that is recorded at its first call, checked at its second, and replayed from then on.

    Where the recording is refused or the check fails, it warns and takes every step plainly, so a
    step that cannot be replayed costs time and never gives a wrong number.
    """

    plain: Callable[[], None]  # It takes a step, and changes nothing but `state`.
    outcome: Callable[[], list[Tensor]]  # what the last step computed, with a row for each member
    state: Parts  # The step's streams are among its parts.
    warn: Callable[[str], None]

    def __post_init__(self) -> None:
        self.tape = Tape()
        self.graph: Call | None = None  # It points at the tape's memory, and must not outlive it.
        self.step: Callable[[], None] = self._record

    def is_stale(self) -> bool:
        return self.step == self._replay and self.guard.has_changed()

    def needs_recording(self) -> bool:
        """Drop the tape if its step has changed, and return whether the next step will record."""
        if self.is_stale():
            self.tape, self.graph, self.step = Tape(), None, self._record
        return self.step == self._record

    def stop(self) -> None:
        """Take plain steps from here on, and free the tape without waiting for the collector."""
        self.tape, self.graph, self.step = Tape(), None, self.plain

    def _record(self) -> None:
        before, self.tape = snapshot(self.state), Tape()
        trace = run_traced(self.plain)  # Tracing the recording itself would take twice as long.
        self.state.load_state_dict(before)
        try:
            with self.tape:
                self.plain()
            self.guard, self.step = Guard(self.plain, trace), self._check
        except Unrecordable as refusal:
            self._give_up(str(refusal), before)

    def _check(self) -> None:
        """Compare a replay with a plain step, on a batch that the recording has not seen."""
        before = snapshot(self.state)
        self.plain()
        if self.guard.has_changed():
            return self._give_up("it reads a value that changes at every step", before)
        expected = [x.clone() for x in self.outcome()]
        self.state.load_state_dict(before)
        self._replay()
        if not all(map(_agree, self.outcome(), expected)):
            return self._give_up("its replay gave other numbers than the step itself", before)
        self.step = self._replay
        if self.tape.is_on_gpu():
            self._try_graph(before)

    def _try_graph(self, before: Tensors) -> None:
        """Take the step again from a graph, and keep the graph only if it changes no bit."""
        expected = snapshot(self.state)
        self.state.load_state_dict(before)
        if graph := as_graph(self.tape):
            self.state.load_state_dict(before)
            graph()
            found = self.state.state_dict()
            if all(_is_same(found[name], x) for name, x in expected.items()):
                self.graph = graph
        self.state.load_state_dict(expected)

    def _replay(self) -> None:
        (self.graph or self.tape.play)()

    def _give_up(self, cause: str, before: Tensors) -> None:
        self.warn(
            f"a training step cannot be replayed ({cause}). It runs without a tape, which is "
            "slower and gives the right numbers"
        )
        self.stop()
        self.state.load_state_dict(before)
        self.plain()


def _is_same(a: Tensor, b: Tensor) -> bool:
    return bool(((a == b) | (a.isnan() & b.isnan())).all())


def _agree(found: Tensor, expected: Tensor) -> bool:
    """Return whether the rows are close. A member that has diverged agrees with anything."""
    found, expected = (x.reshape(len(x), -1).double() for x in (found, expected))
    size, distance = (torch.linalg.vector_norm(x, dim=1) for x in (expected, found - expected))
    return bool(((distance <= TOLERANCE * size) | ~size.isfinite()).all())
