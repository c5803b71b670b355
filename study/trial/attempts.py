"""One start of one learner: its record, whether it is the best, and whether another follows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from study.settings.spec import Spec
from study.settings.trials import Trial
from study.store.formats import Discarded, Finished, Record
from study.support.versions import versions
from study.trial import host
from study.trial.evaluations.validation import train_nmse, validation_nmse
from study.trial.phases.descent import lr_share
from study.trial.phases.finish import CLEAR_GAIN, FAR
from study.trial.state import State
from study.trial.weights import as_real, to_bytes
from study.trial.weights_metadata import Note

CURVE_POINTS = 50  # of the stored training curve


class Attempt(NamedTuple):
    finished: Finished  # not yet tested
    state: State | None = None  # that it was trained in; None if it comes from a checkpoint
    member: int = 0
    # It must be called before the state is used again, if another has been made since.
    bring_code_back: Callable[[], None] = lambda: None

    @property
    def error(self) -> float:
        """On the training data, where its finish has measured that."""
        record = self.finished.record
        errors = record.finish.errors if record.finish and not record.diverged else []
        return min(errors, default=math.inf)

    def or_better(self, later: "Attempt") -> "Attempt":
        """Return the attempt to keep, with a note of every other in its record."""
        kept, other = (later, self) if later.error < CLEAR_GAIN * self.error else (self, later)
        (record, weights), lost = kept.finished, other.finished.record
        noted = Discarded(loss=lost.loss, finish=lost.finish, validation_nmse=lost.validation_nmse)
        changes = {"discarded": [*self.finished.record.discarded, noted]}
        return kept._replace(finished=Finished(record.model_copy(update=changes), weights))


def restarts(spec: Spec, best: Attempt) -> bool:
    """Whether a learner gets another start, after the attempt that `spec` describes.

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
    """Of a stack that has been through its phases. The records' times are still to be set."""
    validation, on_own_set = validation_nmse(state), train_nmse(state)
    history, attempts = state.history, []
    losses, rungs = history.by_member(history.losses).numpy(), history.by_member(history.rungs)
    spans = np.array_split(np.arange(losses.shape[1]), min(CURVE_POINTS, losses.shape[1]))
    steps = [history.steps[span[-1]] for span in spans]
    for i, trial in enumerate(trials):
        stored = state.member_weights(i)
        weights = [stored[f"learner.{name}"] for name, _ in state.learner.named_parameters()]
        finite = np.isfinite(losses[i]).all() and all(x.isfinite().all() for x in weights)
        record = Record(
            id=trial.id,
            seed=trial.seed,
            settings=trial.settings,
            versions=versions(),
            host=host.describe(state.device),
            parameters=sum(as_real(x).numel() for x in weights),
            teacher_parameters=state.task.teacher_parameters,
            diverged=not finite,
            train_seconds=0.0,
            test_seconds=0.0,
            steps=steps,
            schedule=schedule_at(state.spec, steps),
            loss=np.array([losses[i, span].mean() for span in spans]),
            validation_nmse=float(validation[i]),
            train_nmse=None if on_own_set is None else float(on_own_set[i]),
            rungs=rungs[i].tolist(),
            pruned_at=history.pruned_at,
            kept_attempt=state.spec.attempt,
            finish=state.finishes.get(i),
            census=state.census,
            teacher_kind=state.teacher_kinds.get(i),
        )
        finished = Finished(record, to_bytes(stored, Note.of(state).dump()))
        attempts.append(Attempt(finished, state, i, state.code_as_it_is()))
    return attempts
