"""Testing a learner that is already trained, from its stored weights."""

import math
import time

import numpy as np
import torch
from safetensors import SafetensorError

from study.scores.normalized import Curve
from study.scores.sampling import counts_mistakes, examples
from study.settings.resolve import completed
from study.settings.spec import EvalSpec, Spec
from study.settings.trials import Trial
from study.store.formats import Finished, Measurements, Record
from study.support.errors import StudyError
from study.support.versions import code_digest
from study.trial import host, phases
from study.trial.checks.trained import checked_test
from study.trial.devices import CPU, GPU, why_no_gpu
from study.trial.evaluations.measure import measure, measure_like
from study.trial.evaluations.validation import validation_nmse
from study.trial.state import State
from study.trial.user_code.loading import user_environment
from study.trial.weights import from_bytes, restore
from study.trial.weights_metadata import Note

# The shares by which the errors of the fit and of the test may differ from their record's. Long
# sequences can magnify rounding.
FIT_SLACK, TEST_SLACK = 0.002, 0.1
ROUNDING = {torch.float32: 1e-8, torch.float64: 1e-16}  # a normalized error that shows nothing


def holding(trial: Trial, finished: Finished, device: torch.device) -> State:
    """The state in which training left it. The teacher is the stored one too."""
    state = State([Spec.of(trial, finished.record.kept_attempt)], device)
    state.cast(phases.phases_of(state.spec)[-1].precision)
    stored = torch.nn.ModuleDict({"learner": state.learner, "task": state.task})
    restore(stored, from_bytes(finished.weights))
    if state.changes:
        try:
            state.changes.load(Note.parse(finished.weights).changes)
        except (LookupError, AttributeError, ValueError) as error:
            cause = f"the stored state does not fit the model as it is built today: {error!r}"
            raise RuntimeError(cause) from error
    return state


def is_recorded(state: State, record: Record) -> bool:
    """Whether the state's learner has the validation error of the record.

    An infinite one says nothing of the weights. If they have no checksum, their fit must tell.
    """
    if math.isfinite(stored := record.validation_nmse):
        found = float(validation_nmse(state))
    elif record.weights_sha256 or not record.measurements:
        return True
    else:
        (again,) = measure(state, EvalSpec.of(Trial(completed(record.settings), record.seed)))
        found, stored = (np.nansum(x.fit["error"]) for x in (again, record.measurements))
    rounding = 1e-10 if state.dtype == torch.float32 else 1e-24
    return math.isclose(found, stored, rel_tol=0.01, abs_tol=rounding)


def gives_recorded_test(state: State, record: Record) -> bool:
    """Return whether the state's learner has the record's curves, but for rounding."""
    if not (then := record.measurements):
        return is_recorded(state, record)
    now = measure_like(state, EvalSpec.of(Trial(completed(record.settings), record.seed)), then)
    if not np.array_equal(now.points, then.points):
        return False

    def alike(old: dict[str, Curve], new: dict[str, Curve], slack: float) -> bool:
        least = ROUNDING[state.dtype] * np.nan_to_num(old["baseline"])
        if counts_mistakes(then):  # Rounding can turn a near tie into a mistake.
            slack, least = 0.0, 0.002 + 1.5 / examples(old)
        return all(
            np.allclose(new[name], old[name], rtol=slack, atol=least, equal_nan=True)
            for name in ("error", "baseline")
        )

    return alike(then.fit, now.fit, FIT_SLACK) and alike(then.test, now.test, TEST_SLACK)


def is_whole(state: State, stored: Finished) -> bool:
    """Return whether the state's learner is the one that was trained, as far as can be seen."""
    note, record = Note.parse(stored.weights), stored.record
    if not note.lost or record.diverged:
        return is_recorded(state, record)
    try:
        return note.describes(state) and gives_recorded_test(state, record)
    except Exception:  # It may be unable to run without what was lost.
        return False


def reproducing(trial: Trial, stored: Finished, device: torch.device) -> State | None:
    """A state with the stored weights, or None if they are not the learner of their record."""
    try:
        state = holding(trial, stored, device)
    except (SafetensorError, RuntimeError):  # torch's error is for other names or shapes.
        return None
    return state if is_whole(state, stored) else None


def unlike_record(record: Record) -> str:
    return (
        f"the weights of trial {record.id} do not give the errors in its record: they "
        "are damaged, or its model has changed or keeps state that cannot be saved"
    )


def rebuilt(trial: Trial, stored: Finished, device: torch.device) -> State:
    """Return the state in which training ended, or raise `StudyError` if it gives other numbers."""
    state, record = holding(trial, stored, device), stored.record
    whole = is_whole(state, stored)
    if not whole and not record.weights_sha256:  # Then nothing else can show that they are damaged.
        raise StudyError(
            f"{unlike_record(record)}. Delete records/{record.id}.safetensors, and `run` trains "
            "it again"
        )
    lost = Note.parse(stored.weights).lost  # If any state is, `is_whole` has repeated the test.
    by_other_code = record.code != code_digest() and not record.diverged
    in_doubt = (by_other_code or trial.own_code) and not (lost or record.diverged)
    if whole and (not in_doubt or gives_recorded_test(state, record)):
        return state
    if by_other_code:
        raise StudyError(
            f"the weights of trial {record.id} do not give the errors in its record, and other "
            f"code ({record.code}) trained them. Go back to that code, or let `run` train it again"
        )
    if not whole:
        which = f" ({', '.join(lost)})" if lost else ""
        raise StudyError(f"{unlike_record(record)}{which}. For a new test, `run` trains it again")
    raise StudyError(
        f"the weights of trial {record.id} do not give the test errors in its record. Its code "
        "depends on something that has changed, such as a package or an environment variable"
    )


def retest(trial: Trial, stored: Finished) -> Measurements:
    """Measures a stored learner under the test that `trial` asks for.

    It takes a GPU only for a learner that was trained on one.
    """
    on_gpu = stored.record.host.get("device") == GPU.type and not why_no_gpu()
    with host.tuned_process(threads=1), user_environment(trial):
        return checked_test(rebuilt(trial, stored, GPU if on_gpu else CPU), trial)


def adopt(trial: Trial, source: Finished, device: torch.device) -> Finished | None:
    """Finishes a trial with the learner of one that differs from it only in its test.

    None where the stored weights are not the learner that their record describes.
    """
    record, began, measurements = source.record, time.perf_counter(), None
    if not record.diverged:
        if not (state := reproducing(trial, source, device)):
            return None
        measurements = checked_test(state, trial)
    changes = {
        "id": trial.id,
        "settings": trial.settings,
        "measurements": measurements,
        "test_seconds": time.perf_counter() - began,
        "weights_from": record.weights_from or (record.id if record.id != trial.id else None),
    }
    return Finished(record.model_copy(update=changes), source.weights)
