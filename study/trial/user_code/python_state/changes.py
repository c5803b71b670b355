"""Undoing, saving and loading what changes in a model outside its `state_dict`.

A rollback keeps a call of a model, or a whole trial, from affecting the next one.
"""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from models import Learner
from models.user_model.adapter import Adapter, modules_with_extra_state
from study.trial.tensors import Tensors, as_rows, from_rows
from study.trial.user_code.python_state import holders
from study.trial.user_code.python_state.encoding import Decoder, Encoder, Unsavable
from study.trial.user_code.python_state.snapshot import ATOMS, REGISTRIES, Snapshot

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


class Changes:
    """The changes in a module since it was built. Built again from its seed, it starts alike."""

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        self.module, self.device, self.first = module, device, Snapshot(module)
        self._fingerprints = {k: _fingerprint(x) for k, x in self.first.opaque.items()}

    def save(self) -> tuple[str, list[str]]:
        """Return the changes as JSON, or "" for none, and the paths of any that cannot be saved."""
        opaque = self.first.opaque.items()
        lost = [path for path, x in opaque if _fingerprint(x) != self._fingerprints[path]]
        extra, encoder = {}, Encoder({})
        for path, module in modules_with_extra_state(self.module):
            try:
                extra[path] = encoder.encode(module.get_extra_state())
            except Unsavable:
                lost.append(f"{path}.get_extra_state()".removeprefix("."))
        stored = {id(x) for x in self.module.state_dict(keep_vars=True).values()}
        changes, encoder = dict[str, list[Any]](), Encoder(self.first.paths)
        for place, holder in self.first.holders.items():
            path, _, part = place.rpartition(":")
            in_weights = isinstance(holder, holders.TensorValues) and id(holder.target) in stored
            if in_weights or part == "cache" or not holder.changed(thorough=True):
                continue
            if isinstance(holder, holders.Hooks):
                lost.append(f"the hooks of {path or 'the model'}")
                continue
            for action, values in self._edits(holder, part, stored):
                try:
                    edit = [action, encoder.encode(tuple(values))]
                    changes.setdefault(place, []).append(edit)
                except Unsavable:
                    named = part in ("attributes", *REGISTRIES)
                    lost.append(f"{path}.{values[0]}".removeprefix(".") if named else path)
        text = json.dumps({"extra": extra, "changes": changes}) if extra or changes else ""
        return text, list(dict.fromkeys(lost))

    def _edits(self, holder: holders.Holder, part: str, stored: set[int]) -> list[tuple[str, Any]]:
        """Return the actions that give a holder its present contents, but for `stored` tensors."""
        then, now = holder.saved, holder.read()
        edits = [("delete", [key]) for key in then if key not in now]
        for key, x in now.items():
            if part in ("_parameters", "_buffers") and id(x) in stored:
                continue
            if key not in then or not self._is_same(then[key], x, cast=part == "_buffers"):
                edits.append(("set", [key, x]))
        if isinstance(holder, holders.Items) and isinstance(holder.target, set):
            edits.sort(key=repr)
        elif part == "items" and [key for key in then | now if key in now] != list(now):
            edits.append(("order", list(now)))
        return edits

    def _is_same(self, then: object, now: object, cast: bool) -> bool:
        """Return whether a value is unchanged. `cast` allows another precision or device."""
        if cast and then is not now and isinstance(then, Tensor) and isinstance(now, Tensor):
            first = self.first.holders.get(f"{self.first.paths[id(then)]}:values")
            moved = (then.dtype, then.device) != (now.dtype, now.device)
            widened = now.dtype in (then.dtype, torch.float64, torch.complex128)
            if first and moved and widened and then.is_floating_point() == now.is_floating_point():
                return holders.same_values(first.saved["value"].to(now), now)
        if isinstance(then, ATOMS) and type(then) is type(now):
            return bool(then == now)
        return then is now

    def load(self, text: str) -> None:
        """Apply saved changes to the module, which must be as it was before training."""
        if not text:
            return
        saved, decoder = json.loads(text), Decoder({}, self.device)
        for path, encoded in saved["extra"].items():
            self.module.get_submodule(path).set_extra_state(decoder.decode(encoded))
        decoder = Decoder(self.first.objects, self.device)
        for place, edits in saved["changes"].items():
            holder = self.first.holders[place]
            # `set_extra_state` may have filled a container already.
            contents = dict(holder.saved) if place.endswith(":items") else holder.read()
            for action, encoded in edits:
                values = decoder.decode(encoded)
                if action == "set":
                    contents[values[0]] = values[1]
                elif action == "delete":
                    contents.pop(values[0], None)
                else:
                    contents = {key: contents[key] for key in values}
            holder.write(contents)

    def state_dict(self) -> Tensors:
        """Return the changes and the modes, or raise `Unsavable` if any change would be lost."""
        text, lost = self.save()
        if lost:
            raise Unsavable(f"training changes {', '.join(lost)}, which cannot be saved")
        return {"json": as_rows([text, [module.training for module in self.module.modules()]])}

    def load_state_dict(self, state: Tensors) -> None:
        text, modes = from_rows(state["json"])
        self.load(text)
        for module, training in zip(self.module.modules(), modes, strict=True):
            module.training = training


def _fingerprint(x: object) -> object:
    """Return a value that changes when an object does whose state we cannot read or write."""
    try:
        return holders.digest(x)
    except Exception:  # Such an iterator counts as changed, and a lock or a file does not.
        return object() if isinstance(x, Iterator) and not isinstance(x, io.IOBase) else None
