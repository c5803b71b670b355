"""The note in a file of weights, which holds what else a learner of the user's needs."""

import json
from typing import NamedTuple

import numpy as np
import torch

from data import Streams
from study.trial.build import training_region
from study.trial.evaluations.validation import testing
from study.trial.state import State
from study.trial.weights import note_in

SEQUENCES, MOST_OUTPUTS = 8, 1024
SLACK = 1e-4  # of the outputs' usual size


class Note(NamedTuple):
    changes: str = ""  # that training made outside the `state_dict`
    lost: tuple[str, ...] = ()  # the paths of the changes that could not be saved
    outputs: tuple[float, ...] = ()  # of the trained learner, if any change was lost

    @staticmethod
    def of(state: State) -> "Note":
        changes, lost = state.changes.save() if state.changes else ("", [])
        return Note(changes, tuple(lost), tuple(_some_outputs(state).tolist()) if lost else ())

    @staticmethod
    def parse(weights: bytes) -> "Note":
        fields = json.loads(note_in(weights) or "{}")
        return Note(
            fields.get("changes", ""), *(tuple(fields.get(k, ())) for k in Note._fields[1:])
        )

    def dump(self) -> str:
        return json.dumps(self._asdict()) if any(self) else ""

    def describes(self, state: State) -> bool:
        """Return whether the state's learner gives the noted outputs without what was lost."""
        if not self.lost:
            return True
        then, now = np.array(self.outputs), _some_outputs(state)
        least = SLACK * np.median(np.abs(np.nan_to_num(then)))
        return then.shape == now.shape and np.allclose(now, then, SLACK, least, equal_nan=True)


def _some_outputs(state: State) -> np.ndarray:
    data, streams = state.spec.data, Streams([0], "note", state.device, dtype=state.dtype)
    with testing(state, state.learner):
        batch = state.task.sample(streams, data.train_length, SEQUENCES, training_region(data))
        y = state.learner(batch.tokens).y.flatten()
    picks = torch.linspace(0, len(y) - 1, min(len(y), MOST_OUTPUTS), dtype=torch.float64).long()
    outputs: np.ndarray = y[picks].double().cpu().numpy()
    return outputs
