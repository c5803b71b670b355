"""Taking a stack through its attempts and their phases, with reports and checkpoints on the way."""

import math
import time
import warnings
from functools import partial

import torch

from study.settings import estimates
from study.settings.spec import Spec
from study.settings.trials import Trial
from study.store.checkpoints import Checkpoint
from study.store.formats import Finished
from study.support.privacy.secrets import one_line
from study.support.versions import code_digest
from study.trial.attempts import Attempt, attempts_of, needs_restart
from study.trial.phases import phases_of
from study.trial.phases.phase import Phase
from study.trial.state import State
from study.trial.tensors import join_members, member_bytes
from study.trial.user_code.global_generators import seeded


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
        step, attempt, checkpoints = phase.state.history.step, phase.state.spec.attempt, []
        for trial, saved in zip(self._trials, members, strict=True):
            key, code, seconds = trial.training_id, code_digest(), self.seconds[trial.id]
            best = self.best[trial.id].finished if trial.id in self.best else None
            checkpoints.append(Checkpoint(key, code, number, step, seconds, saved, attempt, best))
        self.observer.saved(checkpoints)
        self._saved_at = time.perf_counter()
