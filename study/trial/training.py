"""Taking a stack through its phases, with reports of progress and checkpoints along the way."""

import math
import time
from functools import partial

import torch

from study.settings.spec import Spec
from study.settings.trials import Trial
from study.store.checkpoints import Checkpoint
from study.support.secrets import one_line
from study.support.versions import code_digest
from study.trial import phases
from study.trial.observer import Observer
from study.trial.own_code import seeded
from study.trial.phases.phase import Phase
from study.trial.saving import joined, member_bytes
from study.trial.state import State


class Training:
    def __init__(
        self,
        trials: list[Trial],
        checkpoints: list[Checkpoint],
        observer: Observer,
        device: torch.device,
    ) -> None:
        """`checkpoints` has none, or one for each trial, and then all are from the same step."""
        self.trials, self.ids = trials, [trial.id for trial in trials]
        self.checkpoints, self.observer = checkpoints, observer
        self._began = self._reported = self._saved = time.perf_counter()
        self.state = State([Spec.of(trial) for trial in trials], device)

    @property
    def seconds(self) -> list[float]:
        """By member: its share of this stack's time, and of the stacks that it was in before."""
        earlier = [checkpoint.seconds for checkpoint in self.checkpoints] or [0.0] * len(self.ids)
        return [x + (time.perf_counter() - self._began) / len(self.ids) for x in earlier]

    def run(self) -> None:
        state, kinds = self.state, phases.phases_of(self.state.spec)
        first = self.checkpoints[0].phase if self.checkpoints else 0
        with seeded(state.spec.seed, "dropout", state.device):
            for number, kind in enumerate(kinds[first:], first):
                state.cast(kind.precision)
                if state.history.stopped:
                    continue
                phase = kind(state, self.observer.warn)
                if self.checkpoints and number == first:
                    phase.resume(joined([checkpoint.state for checkpoint in self.checkpoints]))
                phase.run(partial(self._pause, number, phase))

    def _pause(self, number: int, phase: Phase) -> None:
        history, observer = self.state.history, self.observer
        if time.perf_counter() - self._reported >= observer.progress_seconds:
            share = min(1.0, history.step / self.state.spec.train.steps)
            losses = dict(zip(self.ids, history.losses[-1].tolist(), strict=True))
            observer.progressed(history.step, share, losses)
            self._reported = time.perf_counter()
        if time.perf_counter() - self._saved >= observer.checkpoint_seconds:
            self._save(number, phase)

    def _save(self, number: int, phase: Phase) -> None:
        try:
            state = phase.state_dict()
            members = [member_bytes(state, i) for i in range(len(self.ids))]
        except Exception as error:  # That is no reason to lose the trial.
            self.observer.warn(f"a trial cannot save checkpoints, and trains on: {one_line(error)}")
            self._saved = math.inf
            return
        self.observer.saved(
            [
                Checkpoint(
                    trial.training_id,
                    code_digest(),
                    number,
                    self.state.history.step,
                    seconds,
                    saved,
                )
                for trial, seconds, saved in zip(self.trials, self.seconds, members, strict=True)
            ]
        )
        self._saved = time.perf_counter()
