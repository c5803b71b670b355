"""Taking a stack through its attempts and their phases, with reports and checkpoints on the way."""

import bisect
import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from study.settings import estimates
from study.settings.spec import Spec
from study.settings.trials import Trial
from study.store.formats import Checkpoint, DiscardedAttempt, Finished, Record
from study.support.privacy.secrets import one_line
from study.support.versions import code_digest, versions
from study.trial.evaluations.validation import train_nmse, validation_nmse
from study.trial.host import describe
from study.trial.phases import phases_of
from study.trial.phases.finish import CLEAR_GAIN, FAR
from study.trial.phases.optimizers import lr_share
from study.trial.phases.phase import Phase
from study.trial.saved_weights import save_weights
from study.trial.state import State, Stop
from study.trial.tensors import as_real, join_members, member_bytes
from study.trial.user_code.environment import seeded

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
        scalars = lost.scalars | kept.finished.record.scalars  # Only the first attempt has refits.
        finished = with_fields(
            kept.finished, discarded=discarded, attempts=len(discarded) + 1, scalars=scalars
        )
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
    history, checksums, attempts = state.history, state.history.early_checksums, []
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
        finished = Finished(record, save_weights(state, i))
        attempts.append(Attempt(finished, state, i, state.save_user_code()))
    return attempts


class Observer:
    """The receiver of a running stack's messages. This one only gives Python's warnings."""

    progress_seconds = 3.0
    checkpoint_seconds = math.inf

    def progressed(self, step: int, share: float, losses: dict[str, float]) -> None:
        """Receive the share of training that is done, and the latest losses by trial id."""

    def saved(self, checkpoints: list[Checkpoint]) -> None:
        """Receive checkpoints. A trial that is given one as its start goes on from there."""

    def trained(self, untested: list[Finished]) -> None:
        """Receive learners before their test. If that fails, each can start another try."""

    def searched(self, so_far: Finished) -> None:
        """Receive a learner whose record holds a search that can go on from its next try."""

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)


class Training:
    """The training of a stack. The trials that restart form a smaller stack.

    `saved` has no checkpoint, or one for each trial, and then all are from the same step.
    """

    def __init__(
        self, trials: list[Trial], saved: list[Checkpoint], observer: Observer, device: torch.device
    ) -> None:
        self._trials, self._checkpoints = trials, saved  # of the present attempt
        self.observer, self.device = observer, device
        # By trial id: its best attempt, and its share of the time of the stacks that it was in.
        self.best: dict[str, Attempt] = {}
        self.seconds = {trial.id: 0.0 for trial in trials}
        for trial, checkpoint in zip(trials, saved, strict=False):
            self.seconds[trial.id] = checkpoint.seconds
            if checkpoint.best:
                self.best[trial.id] = Attempt(checkpoint.best)
        self._timed_at = self._reported_at = self._saved_at = time.perf_counter()

    def run(self) -> None:
        number = self._checkpoints[0].attempt if self._checkpoints else 0
        while trials := self._trials:
            state = State([Spec.of(trial, number) for trial in trials], self.device)
            self._run_phases(state)
            self._share_time()
            for trial, attempt in zip(trials, attempts_of(trials, state), strict=True):
                earlier = self.best.get(trial.id)
                self.best[trial.id] = earlier.or_better(attempt) if earlier else attempt
            state.release_training_data()
            self._trials = [t for t in trials if needs_restart(state.spec, self.best[t.id])]
            self._checkpoints, number = [], number + 1

    def _run_phases(self, state: State) -> None:
        checkpoints = self._checkpoints
        first = checkpoints[0].phase if checkpoints else 0
        with seeded(state.spec.seed, "dropout", state.device):
            for number, kind in enumerate(phases_of(state.spec)[first:], first):
                state.cast(kind.precision)
                if state.history.running.any():
                    phase = kind(state, self.observer.warn)
                    if checkpoints and number == first:
                        phase.load_state_dict(join_members([saved.state for saved in checkpoints]))
                    phase.run(partial(self._between_rounds, number, phase))

    def _share_time(self) -> None:
        now = time.perf_counter()
        for trial in self._trials:
            self.seconds[trial.id] += (now - self._timed_at) / len(self._trials)
        self._timed_at = now

    def _between_rounds(self, number: int, phase: Phase) -> None:
        history, observer = phase.state.history, self.observer
        if time.perf_counter() - self._reported_at >= observer.progress_seconds:
            settings, attempt = self._trials[0].settings, phase.state.spec.attempt
            losses = zip(self._trials, history.losses[-1].tolist(), strict=True)
            share = estimates.share_done(settings, history.step, attempt)
            observer.progressed(history.step, share, {trial.id: x for trial, x in losses})
            self._reported_at = time.perf_counter()
        if time.perf_counter() - self._saved_at >= observer.checkpoint_seconds:
            self._save(number, phase)

    def _save(self, number: int, phase: Phase) -> None:
        try:
            tensors = phase.state_dict()
            members = [member_bytes(tensors, i) for i in range(len(self._trials))]
        except Exception as error:  # That is no reason to lose the trial.
            self.observer.warn(f"a trial cannot save checkpoints, and trains on: {one_line(error)}")
            self._saved_at = math.inf
            return
        self._share_time()
        checkpoints = [
            Checkpoint(
                trial.training_id,
                code_digest(),
                number,
                phase.state.history.step,
                self.seconds[trial.id],
                saved,
                phase.state.spec.attempt,
                self.best[trial.id].finished if trial.id in self.best else None,
            )
            for trial, saved in zip(self._trials, members, strict=True)
        ]
        self.observer.saved(checkpoints)
        self._saved_at = time.perf_counter()
