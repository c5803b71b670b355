"""Keeping one call of a model from affecting the next, and one trial from affecting the next."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from models import Learner
from models.adapter import Adapter
from study.trial.user_code.python_state.snapshot import Snapshot

CLEAN_CALLS = 3  # after which a fixed model is taken to keep nothing from batches of that shape

# The global variables, classes and closures of each builder, from before any trial used them.
_as_imported: list[Snapshot] = []
_seen: set[object] = set()


class Rollback:
    """Undoes what a call leaves in a model, such as a cache or a rescaling for a longer input."""

    def __init__(self, fixed: bool, with_weights: bool = False) -> None:
        """A `fixed` model stays in eval mode and is called very often, as a teacher is.

        `with_weights` is for one that changes its weights in such a call, and costs a copy.
        """
        self.fixed, self.with_weights = fixed, with_weights
        self._before: Snapshot | None = None
        self._clean = Counter[object]()  # calls that left nothing, by the shape of their input

    def __reduce__(self) -> tuple[Any, ...]:
        return Rollback, (self.fixed, self.with_weights)

    def __call__(self, module: nn.Module, x: Tensor) -> Callable[[], None] | None:
        if self.fixed and self._clean[x.shape] >= CLEAN_CALLS:
            return None
        if self._before is None or self._before.objects[""] is not module or self._before.changed():
            self._before = Snapshot(module, self.with_weights)
        return partial(self._undo, self._before, x.shape)

    def _undo(self, before: Snapshot, shape: torch.Size) -> None:
        if before.restore():
            self._clean[shape] = 0
        else:
            self._clean[shape] += 1


@contextmanager
def held_fixed(learner: Learner) -> Iterator[None]:
    """Let a learner that stays in eval mode take its many calls as quickly as a teacher does."""
    if not isinstance(learner, Adapter):
        yield
        return
    usual = learner.rollback
    learner.rollback = Rollback(True, isinstance(usual, Rollback) and usual.with_weights)
    try:
        yield
    finally:
        learner.rollback = usual


def remember_code(builder: object) -> None:
    """Note the state of the code that a builder can reach, unless all of it has been noted."""
    snapshot = Snapshot(builder)
    if places := {id(builder), *snapshot.variables} - _seen:
        _seen.update(places)
        _as_imported.append(snapshot)


def code_as_it_is(builders: list[object]) -> Callable[[], None]:
    """Return a function that brings back the present state of the code that builders can reach."""
    snapshots = list(map(Snapshot, builders))

    def bring_back() -> None:
        for snapshot in snapshots:
            snapshot.restore()

    return bring_back


def reset_code() -> None:
    """Put the user's global variables, classes and closures back as they were once imported."""
    for snapshot in reversed(_as_imported):
        snapshot.restore(thorough=True)
