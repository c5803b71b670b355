"""Taking a stack through its attempts and their phases, with reports and checkpoints on the way."""

import math
import time
from functools import partial

import torch

from study.settings import estimates
from study.settings.spec import Spec
from study.settings.trials import Trial
from study.store.checkpoints import Checkpoint
from study.support.secrets import one_line
from study.support.versions import code_digest
from study.trial import phases
from study.trial.attempts import Attempt, attempts_of, restarts
from study.trial.checkpointing import joined, member_bytes
from study.trial.observer import Observer
from study.trial.phases.phase import Phase
from study.trial.state import State
from study.trial.user_code.loading import seeded


class Training:
    """All its dictionaries are by trial id. The trials that restart form a smaller stack."""

    def __init__(
        self,
        trials: list[Trial],
        checkpoints: list[Checkpoint],
        observer: Observer,
        device: torch.device,
    ) -> None:
        """`checkpoints` has none, or one for each trial, and then all are from the same step."""
        self.observer, self.device = observer, device
        self.best: dict[str, Attempt] = {}
        self.attempts: dict[str, int] = {}
        # Each trial's share of the time of the stacks that it has been in.
        self.seconds = dict.fromkeys((trial.id for trial in trials), 0.0)
        for trial, checkpoint in zip(trials, checkpoints, strict=False):
            self.seconds[trial.id] = checkpoint.seconds
            if checkpoint.best:
                self.best[trial.id] = Attempt(checkpoint.best)
        self._open, self._checkpoints = trials, checkpoints
        self._charged = self._reported = self._saved = time.perf_counter()

    def run(self) -> None:
        number = self._checkpoints[0].attempt if self._checkpoints else 0
        while self._open:
            state = State([Spec.of(trial, number) for trial in self._open], self.device)
            self._train(state)
            self._charge()
            number += 1
            for trial, attempt in zip(self._open, attempts_of(self._open, state), strict=True):
                self.attempts[trial.id] = number
                earlier = self.best.get(trial.id)
                self.best[trial.id] = earlier.or_better(attempt) if earlier else attempt
            state.release_data()
            self._open = [t for t in self._open if restarts(state.spec, self.best[t.id])]
            self._checkpoints = []

    def _train(self, state: State) -> None:
        checkpoints, kinds = self._checkpoints, phases.phases_of(state.spec)
        first = checkpoints[0].phase if checkpoints else 0
        with seeded(state.spec.seed, "dropout", state.device):
            for number, kind in enumerate(kinds[first:], first):
                state.cast(kind.precision)
                if state.history.stopped:
                    continue
                phase = kind(state, self.observer.warn)
                if checkpoints and number == first:
                    phase.resume(joined([checkpoint.state for checkpoint in checkpoints]))
                phase.run(partial(self._pause, number, phase))

    def _charge(self) -> None:
        now = time.perf_counter()
        for trial in self._open:
            self.seconds[trial.id] += (now - self._charged) / len(self._open)
        self._charged = now

    def _pause(self, number: int, phase: Phase) -> None:
        history, observer = phase.state.history, self.observer
        if time.perf_counter() - self._reported >= observer.progress_seconds:
            settings, attempt = self._open[0].settings, phase.state.spec.attempt
            losses = zip(self._open, history.losses[-1].tolist(), strict=True)
            share = estimates.share_done(settings, history.step, attempt)
            observer.progressed(history.step, share, {trial.id: x for trial, x in losses})
            self._reported = time.perf_counter()
        if time.perf_counter() - self._saved >= observer.checkpoint_seconds:
            self._save(number, phase)

    def _save(self, number: int, phase: Phase) -> None:
        try:
            state = phase.state_dict()
            members = [member_bytes(state, i) for i in range(len(self._open))]
        except Exception as error:  # That is no reason to lose the trial.
            self.observer.warn(f"a trial cannot save checkpoints, and trains on: {one_line(error)}")
            self._saved = math.inf
            return
        self._charge()
        self.observer.saved(
            [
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
                for trial, saved in zip(self._open, members, strict=True)
            ]
        )
        self._saved = time.perf_counter()
