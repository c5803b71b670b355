"""Saving and loading what training has changed in a model outside its `state_dict`."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from models.adapter import with_extra_state
from study.trial.user_code.python_state import holders
from study.trial.user_code.python_state.encoding import Decoder, Encoder, Unsavable
from study.trial.user_code.python_state.holders import Holder
from study.trial.user_code.python_state.snapshot import ATOMS, Snapshot
from study.trial.user_code.python_state.values import (
    FunctionCache,
    TensorValues,
    fingerprint,
    same_values,
)
from study.trial.weights import Tensors


class Saved(NamedTuple):
    text: str  # JSON, or empty if nothing has changed
    lost: list[str]  # the paths of what has changed and cannot be saved


class Changes:
    """A model that is built again from the same seed starts alike, so only changes are saved."""

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        """Take the module as it is before training."""
        self.module, self.device, self.first = module, device, Snapshot(module)
        self._fingerprints = {k: fingerprint(x) for k, x in self.first.opaque.items()}

    def save(self) -> Saved:
        opaque = self.first.opaque.items()
        lost = [path for path, x in opaque if fingerprint(x) != self._fingerprints[path]]
        extra, encoder = {}, Encoder(None)
        for path, module in with_extra_state(self.module):
            try:
                extra[path] = encoder.encode(module.get_extra_state())
            except Unsavable:
                lost.append(f"{path}.get_extra_state()".removeprefix("."))
        stored = {id(x) for x in self.module.state_dict(keep_vars=True).values()}
        changes, encoder = {}, Encoder(self.first)
        for place, holder in self.first.holders.items():
            in_weights = id(holder.target) in stored and isinstance(holder, TensorValues)
            if in_weights or isinstance(holder, FunctionCache):
                continue
            if edits := list(self._edits(place, holder, stored, encoder, lost)):
                changes[place] = edits
        text = json.dumps({"extra": extra, "changes": changes}) if extra or changes else ""
        return Saved(text, list(dict.fromkeys(lost)))

    def _edits(
        self, place: str, holder: Holder, stored: set[int], encoder: Encoder, lost: list[str]
    ) -> Iterator[list[Any]]:
        if not holder.changed(thorough=True):
            return
        (path, _, part), then, now = place.rpartition(":"), holder.saved, holder.read()
        if isinstance(holder, holders.Hooks):
            lost.append(f"the hooks of {path or 'the model'}")
            return
        edits = [("delete", [key]) for key in then if key not in now]
        for key, x in now.items():
            if part in ("_parameters", "_buffers") and id(x) in stored:
                continue
            if key not in then or not self._is_same(then[key], x, cast=part == "_buffers"):
                edits.append(("set", [key, x]))
        if isinstance(holder, holders.Members):
            edits.sort(key=repr)
        elif part == "items" and [key for key in then | now if key in now] != list(now):
            edits.append(("order", list(now)))
        for action, values in edits:
            try:
                yield [action, encoder.encode(tuple(values))]
            except Unsavable:
                named = part in ("attributes", "_parameters", "_buffers", "_modules")
                lost.append(f"{path}.{values[0]}".removeprefix(".") if named else path)

    def _is_same(self, then: object, now: object, cast: bool) -> bool:
        """Return whether a value is unchanged. `cast` allows another precision or device."""
        if cast and then is not now and isinstance(then, Tensor) and isinstance(now, Tensor):
            first = self.first.holders.get(f"{self.first.paths[id(then)]}:values")
            moved = (then.dtype, then.device) != (now.dtype, now.device)
            widened = now.dtype in (then.dtype, torch.float64, torch.complex128)
            if first and moved and widened and then.is_floating_point() == now.is_floating_point():
                return same_values(first.saved["value"].to(now), now)
        if isinstance(then, ATOMS) and type(then) is type(now):
            return bool(then == now)
        return then is now

    def load(self, text: str) -> None:
        """Apply saved changes to the module, which must be as it was before training."""
        if not text:
            return
        saved, decoder = json.loads(text), Decoder(None, self.device)
        for path, encoded in saved["extra"].items():
            self.module.get_submodule(path).set_extra_state(decoder.decode(encoded))
        decoder = Decoder(self.first, self.device)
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
        """Raise `Unsavable` unless training could go on from it exactly."""
        text, lost = self.save()
        if lost:
            raise Unsavable(f"training changes {', '.join(lost)}, which cannot be saved")
        modes = torch.tensor([[module.training for module in self.module.modules()]])
        return {"text": as_row(text), "modes": modes}

    def load_state_dict(self, state: Tensors) -> None:
        self.load(from_row(state["text"]))
        for module, training in zip(self.module.modules(), state["modes"][0], strict=True):
            module.training = bool(training)


def as_row(text: str) -> Tensor:
    return torch.frombuffer(bytearray(f" {text}".encode()), dtype=torch.uint8)[None]


def from_row(row: Tensor) -> str:
    return row.numpy().tobytes().decode()[1:]
