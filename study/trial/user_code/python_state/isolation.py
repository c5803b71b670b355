"""The rollbacks that keep a call of a model, or a whole trial, from affecting the next one."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from models import Learner
from models.user_model.adapter import Adapter
from study.trial.user_code.python_state.snapshot import Snapshot

CLEAN_CALLS = 3  # after which a fixed model is taken to keep nothing from batches of that shape

# The global variables, classes and closures of each builder, from before any trial used them.
_as_imported: list[Snapshot] = []
_seen: set[object] = set()


class Rollback:
    """The undoing of what a call leaves in a model, such as a cache or a rescaling."""

    def __init__(self, fixed: bool, with_weights: bool = False) -> None:
        self.fixed = fixed  # The model stays in eval mode and is called often, as a teacher is.
        self.with_weights = with_weights  # A call changes its weights, so they must be copied too.
        self._before: Snapshot | None = None
        self._clean = Counter[object]()  # calls that left nothing, by the shape of their input

    def __reduce__(self) -> tuple[Any, ...]:
        return Rollback, (self.fixed, self.with_weights)

    def __call__(self, module: nn.Module, x: Tensor) -> Callable[[], None] | None:
        if self.fixed and self._clean[x.shape] >= CLEAN_CALLS:
            return None
        if self._before is None or self._before.root is not module or self._before.changed():
            self._before = Snapshot(module, self.with_weights)
        return partial(self._undo, self._before, x.shape)

    def _undo(self, before: Snapshot, shape: torch.Size) -> None:
        self._clean[shape] = 0 if before.restore() else self._clean[shape] + 1


@contextmanager
def state_kept(model: Adapter) -> Iterator[None]:
    """Undo whatever the block does to the model's weights, its modes and the rest of its state."""
    modes = [(module, module.training) for module in model.modules()]
    before = Snapshot(model.module, with_weights=True)
    try:
        yield
    finally:
        before.restore(thorough=True)
        for module, training in modes:
            module.training = training


def with_few_rollbacks(learner: Learner) -> AbstractContextManager[object]:
    """Let a learner that stays in eval mode take its many calls as quickly as a teacher does."""
    if not isinstance(learner, Adapter):
        return nullcontext()
    with_weights = isinstance(learner.rollback, Rollback) and learner.rollback.with_weights
    return patch.object(learner, "rollback", Rollback(True, with_weights))


def remember_code(builder: object) -> None:
    """Note the state of the code that a builder can reach, unless all of it has been noted."""
    snapshot = Snapshot(builder)
    if places := {id(builder), *snapshot.variables} - _seen:
        _seen.update(places)
        _as_imported.append(snapshot)


def snapshot_code(builders: list[object]) -> Callable[[], None]:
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
