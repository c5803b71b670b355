"""The attempts of a trial: the record of each, which one is kept, and which comes next."""

import bisect
import math
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import numpy as np

from study.settings.spec import Plan, Spec, plan_from_scratch
from study.settings.trials import Trial
from study.store.formats import AttemptLog, DiscardedAttempt, Finished, Record
from study.support.versions import versions
from study.trial import remedies
from study.trial.build import build_task
from study.trial.evaluations.validation import train_nmse, validation_nmse
from study.trial.host import describe
from study.trial.phases.finish import CLEAR_GAIN, FAR
from study.trial.phases.optimizers import lr_share
from study.trial.saved_weights import save_weights
from study.trial.state import State, Stop
from study.trial.tensors import as_real

CURVE_POINTS = 50  # of the stored training curve, for each attempt
LAST_ROUNDS = 5  # whose mean loss an attempt's log holds


def with_fields(finished: Finished, **fields: object) -> Finished:
    """Return a copy whose record has other values in some fields."""
    return finished._replace(record=finished.record.model_copy(update=fields))


class Attempt(NamedTuple):
    finished: Finished  # not yet tested
    state: State | None = None  # that it was trained in; None if it comes from a checkpoint
    member: int = 0
    # It must be called before the state is used again, if another has been made since.
    restore_user_code: Callable[[], None] = lambda: None

    @property
    def error(self) -> float:
        """The lowest error that its finish reached on the training data, or infinity."""
        record = self.finished.record
        errors = record.finish.errors if record.finish and not record.diverged else []
        return min(errors, default=math.inf)

    def or_better(self, later: "Attempt") -> "Attempt":
        """Return the attempt to keep, with a note of every other in its record."""
        if self.finished.record.attempt_logs:
            return self._or_remedy(later)
        kept, other = (later, self) if later.error < CLEAR_GAIN * self.error else (self, later)
        lost = other.finished.record
        noted = DiscardedAttempt(
            loss=lost.loss, finish=lost.finish, validation_nmse=lost.validation_nmse
        )
        discarded = [*self.finished.record.discarded, noted]
        scalars = lost.scalars | kept.finished.record.scalars  # Only the first attempt has refits.
        finished = with_fields(
            kept.finished, discarded=discarded, attempts=len(discarded) + 1, scalars=scalars
        )
        return kept._replace(finished=finished)

    def _or_remedy(self, later: "Attempt") -> "Attempt":
        before, after = self.finished.record, later.finished.record
        (log,), logs = after.attempt_logs, before.attempt_logs
        kept = later if remedies.is_kept(log, logs) else self
        finished = with_fields(
            kept.finished,
            attempt_logs=[*logs, log.model_copy(update={"kept": kept is later})],
            attempts=len(logs) + 1,
            early_checksum=before.early_checksum,
            steps=before.steps + [before.steps_taken + step for step in after.steps],
            loss=np.concatenate([before.loss, after.loss]),
        )
        return kept._replace(finished=finished)


def next_plan(trial: Trial, best: Attempt | None) -> Plan | None:
    """Return the plan of a trial's next attempt, or None if its training has ended."""
    if best is None:
        return plan_from_scratch(trial.settings, 0)
    spec, record = Spec.of(trial), best.finished.record
    if record.attempt_logs:
        task = best.state.task if best.state else build_task(spec)
        is_fresh = not (task.finite or spec.data.train_size)
        has_short = is_fresh and task.shortest < spec.data.train_length
        return remedies.next_plan(spec, record.attempt_logs, has_short)
    return plan_from_scratch(trial.settings, record.attempts) if _restarts(spec, best) else None


def _restarts(spec: Spec, best: Attempt) -> bool:
    """Return whether a learner whose finish has stalled gets another start.

    Only its errors on the training data decide, and not whether it is known to be realizable. A
    candidate of tuning has one start, since a restart would change the rate that is being tuned.
    """
    finish, made = best.finished.record.finish, best.finished.record.attempts
    stalled = finish is not None and finish.ending == "stalled" and math.isfinite(best.error)
    hopeless = made > 1 and best.error > FAR
    return stalled and not hopeless and not spec.tuning and made <= spec.train.restarts


def schedule_at(spec: Spec, steps: list[int]) -> list[float]:
    """Return the share of the learning rate at those steps, where the settings alone fix it."""
    is_fixed = spec.train.steps and not spec.train.max_steps
    return [lr_share(spec.train, step - 1) for step in steps] if is_fixed else []


def attempts_of(
    trials: list[Trial], state: State, members: Iterable[int] | None = None
) -> list[Attempt]:
    """Return the attempts of some members, or of all, that have been through their phases."""
    validation, on_training_set = validation_nmse(state), train_nmse(state)
    history, checksums, attempts = state.history, state.history.early_checksums, []
    all_losses, rungs = history.by_member(history.losses).numpy(), history.by_member(history.rungs)
    for i in range(state.size) if members is None else members:
        trial, last_step = trials[i], int(history.last_steps[i])
        losses = all_losses[i, : bisect.bisect(history.steps, last_step)]
        spans = np.array_split(np.arange(len(losses)), min(CURVE_POINTS, len(losses)))
        steps = [history.steps[span[-1]] for span in spans]
        weights = [p.data[i] if state.size > 1 else p.data for p in state.learner.parameters()]
        record = Record(
            id=trial.id,
            seed=trial.seed,
            settings=trial.settings,
            versions=versions(),
            host=describe(state.device),
            parameters=sum(as_real(x).numel() for x in weights),
            teacher_parameters=state.task.teacher_parameters,
            diverged=not (np.isfinite(losses).all() and all(x.isfinite().all() for x in weights)),
            train_seconds=0.0,
            test_seconds=0.0,
            steps=steps,
            schedule=schedule_at(state.spec, steps),
            loss=np.array([losses[span].mean() for span in spans]),
            early_checksum=None if checksums is None else int(checksums[i]),
            validation_nmse=float(validation[i]),
            train_nmse=None if on_training_set is None else float(on_training_set[i]),
            rungs=rungs[i, ~rungs[i].isnan()].tolist(),
            pruned_at=last_step if history.reasons[i] == Stop.PRUNED else None,
            scalars={name: x[i].item() for name, x in history.scalars.items()},
            kept_attempt=state.spec.attempt,
            **state.record_fields[i],
        )
        if state.spec.train.max_steps:
            record.attempt_logs = [_log(state, i, losses, record.diverged)]
        finished = Finished(record, save_weights(state, i))
        attempts.append(Attempt(finished, state, i, state.save_user_code()))
    return attempts


def _log(state: State, member: int, losses: np.ndarray, diverged: bool) -> AttemptLog:
    plan, history = state.specs[member].plan, state.history
    ending: Literal["fitted", "unfitted", "diverged", "cut", "overtrained"] = "cut"
    if diverged:
        ending = "diverged"
    elif not plan.seeks_fit:
        ending = "overtrained"
    elif not history.running[member]:
        ending = "fitted" if history.reasons[member] == Stop.FITTED else "unfitted"
    taken = plan._replace(steps=history.steps[len(losses) - 1])
    return AttemptLog(**taken._asdict(), loss=losses[-LAST_ROUNDS:].mean(), ending=ending)
