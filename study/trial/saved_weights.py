"""Saving a member's weights at any step, and loading them into a state of their own.

That state can be measured without touching the one in training. The file's metadata holds what else
a learner of the user's needs.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from models import member_state
from models.user_model.adapter import BrokenRule
from study.settings.spec import Spec
from study.store.formats import OtherFit
from study.trial.build import training_region
from study.trial.evaluations.validation import eval_mode
from study.trial.state import State
from study.trial.tensors import NOTE, Tensors, as_real, from_bytes, restore, to_bytes

# The settings that need all of a learner's state in its saved weights, each with a way out.
BETWEEN_ATTEMPTS = "train.steps: auto", "give a whole number as train.steps"
FOR_SNAPSHOTS = "eval.snapshots", "set that to 0"
SEQUENCES, MOST_OUTPUTS = 8, 1024
SLACK = 1e-4  # of the outputs' usual size


class Metadata(NamedTuple):
    """The metadata of a file of weights."""

    changes: str = ""  # that training made outside the `state_dict`
    lost: Sequence[str] = ()  # the paths of the changes that could not be saved
    outputs: Sequence[float] = ()  # of the trained learner, if any change was lost

    @staticmethod
    def of(state: State) -> "Metadata":
        changes, lost = state.changes.save() if state.changes else ("", [])
        return Metadata(changes, lost, _some_outputs(state).tolist() if lost else ())

    @staticmethod
    def parse(weights: bytes) -> "Metadata":
        header = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])
        fields = json.loads(header.get("__metadata__", {}).get(NOTE) or "{}")
        return Metadata(**{name: x for name, x in fields.items() if name in Metadata._fields})

    def matches_outputs(self, state: State) -> bool:
        """Return whether the state's learner gives the noted outputs without what was lost."""
        then, now = np.array(self.outputs), _some_outputs(state)
        least = SLACK * np.median(np.abs(np.nan_to_num(then)))
        return then.shape == now.shape and np.allclose(now, then, SLACK, least, equal_nan=True)


def save_weights(state: State, member: int) -> bytes:
    """Return a file with the weights of a member's learner and task, and change no state."""
    note, tensors = Metadata.of(state), member_state(_stored_modules(state), member, state.size)
    return to_bytes(tensors, json.dumps(note._asdict()) if any(note) else "")


def load_weights(spec: Spec, weights: bytes, dtype: torch.dtype, device: torch.device) -> State:
    """Return a new stack of one with any saved weights of the spec's shape."""
    state = State([spec], device)
    state.cast(dtype)
    load_members(state, [weights])
    return state


def refuse_lost_state(weights: bytes, setting: str, advice: str) -> None:
    """Raise `BrokenRule` if a file lacks something that training changed in the user's learner."""
    if lost := Metadata.parse(weights).lost:
        raise BrokenRule(
            f"training changes {', '.join(lost)}, which cannot be saved, and {setting} loads saved "
            f"weights. Keep that in a buffer, numbers, tensors or containers, or else {advice}"
        )


def load_members(state: State, files: Sequence[bytes]) -> None:
    """Give each member of a stack the weights of one file."""
    first, *others = map(from_bytes, files)
    joined = {k: torch.cat([x, *(m[k] for m in others)]) if others else x for k, x in first.items()}
    restore(_stored_modules(state), joined)
    if state.changes:  # A learner of the user's is alone in its stack.
        try:
            state.changes.load(Metadata.parse(files[0]).changes)
        except (LookupError, AttributeError, ValueError) as error:
            cause = f"the stored state does not fit the model as it is built today: {error!r}"
            raise RuntimeError(cause) from error


def trained_arrays(state: State) -> dict[str, np.ndarray]:
    """Return copies of the weights that training moves, by name, for a state of one member."""
    return {name: x.cpu().numpy().copy() for name, x in _trained(state).items()}


def load_other_fit(state: State, other: OtherFit) -> None:
    """Put a search's weights in place of those that training moved."""
    for name, x in _trained(state).items():
        x.copy_(torch.from_numpy(other.weights[name]))


def _trained(state: State) -> Tensors:
    named = state.modules.named_parameters()
    return {name: as_real(p.data) for name, p in named if p.requires_grad}


def _stored_modules(state: State) -> nn.Module:
    return nn.ModuleDict({"learner": state.learner, "task": state.task})


def _some_outputs(state: State) -> np.ndarray:
    data, streams = state.spec.data, state.streams("note", [0])
    with eval_mode(state, state.learner):
        batch = state.task.sample(streams, data.train_length, SEQUENCES, training_region(data))
        y = state.learner(batch.tokens).y.flatten()
    picks = torch.linspace(0, len(y) - 1, min(len(y), MOST_OUTPUTS), dtype=torch.float64).long()
    return np.asarray(y[picks].double().cpu())
