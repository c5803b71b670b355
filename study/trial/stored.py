"""Testing a learner that is already trained, from its stored weights."""

import math
import time

import safetensors.torch
import torch
from safetensors import SafetensorError

from study.settings.spec import EvalSpec, Spec
from study.settings.trials import Trial
from study.store.formats import Finished, Measurements
from study.trial import host, phases
from study.trial.evaluations.measure import measure
from study.trial.evaluations.validation import validation_nmse
from study.trial.state import State


def _holding(trial: Trial, weights: bytes, device: torch.device) -> State:
    """The state in which training left it. The teacher is the stored one too."""
    state = State([Spec.of(trial)], device)
    state.cast(phases.phases_of(state.spec)[-1].precision)
    stored = torch.nn.ModuleDict({"learner": state.learner, "task": state.task})
    stored.load_state_dict(safetensors.torch.load(weights))
    return state


def retest(trial: Trial, weights: bytes) -> Measurements:
    """Measures a stored learner under the test that `trial` asks for."""
    with host.tuned_process(threads=1):
        return measure(_holding(trial, weights, host.pick_device()), EvalSpec.of(trial))[0]


def adopt(trial: Trial, source: Finished, device: torch.device) -> Finished | None:
    """Finishes a trial with the learner of one that differs from it only in its test.

    None where the weights do not give the validation error of their record: they are damaged, or
    the model's code has changed, and then they are not what training would give.
    """
    record, began, measurements = source.record, time.perf_counter(), None
    if not record.diverged:
        try:
            state = _holding(trial, source.weights, device)
        except (SafetensorError, RuntimeError):  # The second is torch's, for other names or shapes.
            return None
        found = float(validation_nmse(state))
        if not math.isclose(found, record.validation_nmse, rel_tol=0.01, abs_tol=1e-10):
            return None
        (measurements,) = measure(state, EvalSpec.of(trial))
    changes = {
        "id": trial.id,
        "settings": trial.settings,
        "measurements": measurements,
        "test_seconds": time.perf_counter() - began,
        "weights_from": record.weights_from or record.id,
    }
    return Finished(record.model_copy(update=changes), source.weights)
