"""Testing the weights that a learner had before the end of its training."""

import bisect
from dataclasses import replace
from itertools import accumulate

import torch

from study.settings.spec import EvalSpec, Spec
from study.settings.trials import Trial
from study.store.formats import Record, Snapshot
from study.store.starts import SavedWeights
from study.trial.checks.trained import check_trained
from study.trial.evaluations.measure import measure
from study.trial.saved_weights import FOR_SNAPSHOTS, load_weights, refuse_lost_state
from study.trial.snapshots import evenly_spaced


def measure_snapshots(
    trial: Trial, record: Record, saved: SavedWeights, device: torch.device
) -> list[Snapshot]:
    """Test some of the saved weights, each on the first sample of the trial's own test."""
    test, snapshots = replace(EvalSpec.of(trial), tolerances=()), []
    for step, weights in evenly_spaced(saved, record.steps_taken, test.snapshots):
        refuse_lost_state(weights, *FOR_SNAPSHOTS)
        state = load_weights(_spec_at(trial, record, step), weights, torch.float32, device)
        check_trained(state, trial)
        (measured,) = measure(state, test)
        unused: dict[str, object] = {"scores": {}, "example": {}, "tables": {}, "mistakes": []}
        snapshots.append(Snapshot(step=step, measurements=measured.model_copy(update=unused)))
    return snapshots


def _spec_at(trial: Trial, record: Record, step: int) -> Spec:
    """Return the spec of the attempt that took a step, as a user's model may depend on its draw."""
    if logs := record.attempt_logs:
        number = bisect.bisect_left(list(accumulate(log.steps for log in logs)), step)
        return Spec.of(trial, number, logs[number].plan)
    return Spec.of(trial, (step - 1) // trial.settings["train.steps"])
