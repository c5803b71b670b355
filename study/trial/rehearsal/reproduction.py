"""The checks that this code computes what other code computed for a stored trial.

Rounding may differ, as it does between processors. Anything more counts as a change.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from safetensors import SafetensorError

from data.streams import generator
from models.user_model.adapter import Adapter, BrokenRule, penalty_method
from models.weight_decay import exempt_from_decay
from study.settings.spec import Spec
from study.settings.trials import Trial, has_user_model
from study.store.formats import Finished, Record
from study.support.errors import StudyError
from study.trial.attempts import schedule_at
from study.trial.checks.trained import check_trained
from study.trial.host import CPU, trial_environment
from study.trial.phases.descent import ROUND, Descent
from study.trial.rehearsal.short_trial import rehearse
from study.trial.state import State
from study.trial.stored_learner import gives_recorded_test, load_trained
from study.trial.tensors import from_bytes, to_bytes
from study.trial.training import Observer, Training
from study.trial.user_code.environment import seeded

REPLAYS = 8  # at most, of the first steps
NUDGE = 1e-6  # the relative change of the first weights that stands for other rounding
CLOSE = 1e-4  # Losses that differ by less than this share are the same.


def computes_the_same(trial: Trial, stored: Finished) -> bool:
    """Return whether training starts as it did, and the stored weights test as they did.

    A model of the user's must also pass the checks, before training and after it.
    """
    with suppress(BrokenRule, StudyError):
        with trial_environment(trial):
            same = _starts_alike(trial, stored.record) and _tests_alike(trial, stored)
        if same and has_user_model(trial.settings):
            rehearse(trial, trains=False)
        return same
    return False


def trains_the_same(trial: Trial, stored: Finished) -> bool | None:
    """Return whether all of training, run again, gives the stored weights bit for bit.

    Return None where that cannot tell, as the first steps already round differently. A learner
    with a penalty or exempt weights then counts as changed, as those may act only little at first.
    """
    record = stored.record
    with trial_environment(trial), suppress(BrokenRule):
        if record.measurements and record.early_checksum is not None:
            # An equal loss would not do: it is one number, which often hides other rounding.
            start = _start(_first_spec(trial, record), min(ROUND, record.steps[0]), 0)
            checksums = start.history.early_checksums
            if checksums is not None and int(checksums) == record.early_checksum:
                (training := Training([trial], [], Observer(), CPU)).run()
                best = training.members[0].best
                assert best
                # The weights count, and not the note beside them.
                return to_bytes(from_bytes(stored.weights)) == to_bytes(
                    from_bytes(best.finished.weights)
                )
        if "learner.digest" not in trial.settings:
            return None
        learner = State([spec := Spec.of(trial)], CPU).learner
        assert isinstance(learner, Adapter)
        exempt = spec.train.weight_decay and exempt_from_decay(learner)
        return False if penalty_method(learner.module) or exempt else None
    return False


def _first_spec(trial: Trial, record: Record) -> Spec:
    """Return the spec of the attempt with which the record's training curve begins."""
    return Spec.of(trial, 0 if record.attempt_logs else record.kept_attempt)


def _starts_alike(trial: Trial, record: Record) -> bool:
    """Compare the schedule, and the first point of the training curve."""
    spec, recorded = _first_spec(trial, record), record.loss[0]
    if record.schedule and not np.allclose(record.schedule, schedule_at(spec, record.steps)):
        return False
    # A listing takes no steps, and a GPU draws other batches.
    if not spec.train.steps or record.host.get("device") != CPU.type:
        return True
    # SOAP magnifies rounding within a few steps, by an amount that differs from trial to trial. So
    # where the loss differs, replays from nudged weights measure how much rounding can explain.
    losses: list[float] = []
    for replay in range(REPLAYS):
        rounds = _start(spec, record.steps[0], replay).history.losses
        losses.append(float(torch.stack(rounds).mean()))
        if not np.isfinite([recorded, losses[-1]]).all():
            return bool(np.isfinite(recorded) == np.isfinite(losses[-1]))
        if abs(recorded - np.median(losses)) <= CLOSE * abs(recorded) + 2.5 * np.ptp(losses):
            return True
    return False


def _start(spec: Spec, steps: int, replay: int) -> State:
    """Take a trial's first steps. Every replay but number 0 starts from nudged weights."""
    state, draws = State([spec], CPU), generator(replay, "nudge")
    for weights in state.trained_weights() if replay else ():
        weights.mul_(1 + NUDGE * torch.randn(weights.shape, generator=draws))
    with seeded(spec.seed, "dropout", CPU):
        descent = Descent(state, warn=lambda text: None)  # The trial itself has given its warnings.
        for start in range(0, steps, ROUND):
            descent.round(min(ROUND, steps - start))
    return state


def _tests_alike(trial: Trial, stored: Finished) -> bool:
    record = stored.record
    if record.diverged:
        return True
    try:
        state = load_trained(trial, stored, CPU)
    except (SafetensorError, RuntimeError):  # torch's error is for other names or shapes.
        return False
    # A learner that has had no test is checked only where it was validated.
    check_trained(state, replace(trial, tuning=not record.measurements))
    return gives_recorded_test(state, record)
