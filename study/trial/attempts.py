"""The attempts of a learner: their records, which is the best, and whether another follows."""

import bisect
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from study.settings.spec import Spec
from study.settings.trials import Trial
from study.store.formats import DiscardedAttempt, Finished, Record
from study.support.versions import versions
from study.trial import host
from study.trial.evaluations.validation import train_nmse, validation_nmse
from study.trial.phases.descent import lr_share
from study.trial.phases.finish import CLEAR_GAIN, FAR
from study.trial.saved_weights import save_weights
from study.trial.state import State, Stop
from study.trial.tensors import as_real

CURVE_POINTS = 50  # of the stored training curve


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
        kept, other = (later, self) if later.error < CLEAR_GAIN * self.error else (self, later)
        lost = other.finished.record
        noted = DiscardedAttempt(
            loss=lost.loss, finish=lost.finish, validation_nmse=lost.validation_nmse
        )
        discarded = [*self.finished.record.discarded, noted]
        finished = with_fields(kept.finished, discarded=discarded, attempts=len(discarded) + 1)
        return kept._replace(finished=finished)


def needs_restart(spec: Spec, best: Attempt) -> bool:
    """Return whether a learner gets another start, after the attempt that `spec` describes.

    Only its errors on the training data decide, and not whether it is known to be realizable. A
    candidate of tuning has one start, since a restart would change the rate that is being tuned.
    """
    finish = best.finished.record.finish
    stalled = finish is not None and finish.ending == "stalled" and math.isfinite(best.error)
    hopeless = spec.attempt > 0 and best.error > FAR
    return stalled and not hopeless and not spec.tuning and spec.attempt < spec.train.restarts


def schedule_at(spec: Spec, steps: list[int]) -> list[float]:
    return [lr_share(spec.train, step - 1) for step in steps] if spec.train.steps else []


def attempts_of(trials: list[Trial], state: State) -> list[Attempt]:
    """Return the attempts of a stack that has been through its phases, still without times."""
    validation, on_training_set = validation_nmse(state), train_nmse(state)
    history, attempts = state.history, []
    all_losses, rungs = history.by_member(history.losses).numpy(), history.by_member(history.rungs)
    for i, trial in enumerate(trials):
        last_step = int(history.last_steps[i])
        losses = all_losses[i, : bisect.bisect(history.steps, last_step)]
        spans = np.array_split(np.arange(len(losses)), min(CURVE_POINTS, len(losses)))
        steps = [history.steps[span[-1]] for span in spans]
        weights = [p.data[i] if state.size > 1 else p.data for p in state.learner.parameters()]
        record = Record(
            id=trial.id,
            seed=trial.seed,
            settings=trial.settings,
            versions=versions(),
            host=host.describe(state.device),
            parameters=sum(as_real(x).numel() for x in weights),
            teacher_parameters=state.task.teacher_parameters,
            diverged=not (np.isfinite(losses).all() and all(x.isfinite().all() for x in weights)),
            train_seconds=0.0,
            test_seconds=0.0,
            steps=steps,
            schedule=schedule_at(state.spec, steps),
            loss=np.array([losses[span].mean() for span in spans]),
            validation_nmse=float(validation[i]),
            train_nmse=None if on_training_set is None else float(on_training_set[i]),
            rungs=rungs[i, ~rungs[i].isnan()].tolist(),
            pruned_at=last_step if history.reasons[i] == Stop.PRUNED else None,
            kept_attempt=state.spec.attempt,
            **state.record_fields[i],
        )
        finished = Finished(record, save_weights(state, i))
        attempts.append(Attempt(finished, state, i, state.save_user_code()))
    return attempts
