"""Taking a stack through its attempts and their phases, with reports and checkpoints on the way."""

import math
import time
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

import torch

from study.settings import estimates
from study.settings.sections.train import trains_until_fit
from study.settings.spec import Plan, Spec
from study.settings.trials import Trial
from study.store.formats import Finished
from study.store.starts import Checkpoint, SavedWeights
from study.support.privacy.secrets import one_line
from study.support.versions import code_digest
from study.trial.attempts import Attempt, attempts_of, next_plan
from study.trial.phases import phases_of
from study.trial.phases.descent import Descent
from study.trial.phases.phase import Phase
from study.trial.saved_weights import (
    BETWEEN_ATTEMPTS,
    load_members,
    refuse_lost_state,
    save_weights,
)
from study.trial.snapshots import with_snapshot
from study.trial.state import State
from study.trial.tensors import join_members, member_bytes
from study.trial.user_code.environment import seeded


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


@dataclass(eq=False)
class Member:
    """A trial in training, as it passes from one stack to the next."""

    trial: Trial
    best: Attempt | None = None  # of those that have ended
    plan: Plan | None = None  # of its present attempt; None once training has ended
    phase: int = 0
    step: int = 0  # of its training curve
    state: bytes = b""  # its rows of the phase's tensors, while it is within an attempt
    seconds: float = 0.0  # its share of the time of the stacks that it was in
    snapshots: SavedWeights = ()
    is_saved: bool = True  # whether a checkpoint would hold nothing new

    @staticmethod
    def starting(trial: Trial, saved: Checkpoint | None) -> "Member":
        best = Attempt(saved.best) if saved and saved.best else None
        member = Member(trial, best, next_plan(trial, best))
        if saved:
            member.phase, member.step, member.state = saved.phase, saved.step, saved.state
            member.seconds, member.snapshots = saved.seconds, saved.snapshots
        return member

    @property
    def attempt(self) -> int:
        return self.best.finished.record.attempts if self.best else 0

    @property
    def earlier_steps(self) -> int:
        return self.best.finished.record.steps_taken if self.best else 0

    @property
    def curve_start(self) -> int:
        """The step of its training curve at which the present attempt began."""
        return self.earlier_steps if trains_until_fit(self.trial.settings) else 0

    @property
    def stack_key(self) -> tuple[object, ...]:
        """A key that members share if they can take their next steps together."""
        assert self.plan
        shared = self.plan.steps, self.plan.curriculum, self.plan.seeks_fit
        place = self.attempt, self.phase, self.step - self.curve_start, bool(self.state)
        return *place, *shared, self.plan.draw == self.attempt

    def end_attempt(self, attempt: Attempt) -> None:
        self.best = self.best.or_better(attempt) if self.best else attempt
        self.plan, self.is_saved = next_plan(self.trial, self.best), False
        self.phase, self.step, self.state = 0, self.curve_start, b""

    def checkpoint(self) -> Checkpoint:
        place = self.phase, self.step, self.seconds, self.state, self.attempt
        best = self.best.finished if self.best else None
        return Checkpoint(self.trial.training_id, code_digest(), *place, best, self.snapshots)


class Training:
    """The training of trials of one shape. Those at the same step of like attempts form a stack.

    `saved` has no checkpoint, or one for each trial.
    """

    def __init__(
        self, trials: list[Trial], saved: list[Checkpoint], observer: Observer, device: torch.device
    ) -> None:
        self.observer, self.device = observer, device
        self.members = [Member.starting(*pair) for pair in zip_longest(trials, saved)]
        self._stack: list[Member] = []
        self._timed_at = self._reported_at = self._saved_at = time.perf_counter()

    def run(self) -> None:
        while waiting := [member for member in self.members if member.plan]:
            key = min(member.stack_key for member in waiting)
            self._stack = stack = [member for member in waiting if member.stack_key == key]
            state = State([Spec.of(x.trial, x.attempt, x.plan) for x in stack], self.device)
            going_on = self._run_phases(state)
            self._share_time()
            ended = [i for i in range(len(stack)) if i not in going_on]
            attempts = attempts_of([member.trial for member in stack], state, ended)
            for i, attempt in zip(ended, attempts, strict=True):
                stack[i].end_attempt(attempt)
            state.release_training_data()

    def _run_phases(self, state: State) -> list[int]:
        """Train a stack, and return the members that are to go on in a smaller one."""
        first, saved = self._stack[0].phase, [x.state for x in self._stack if x.state]
        if state.spec.plan.draw < state.spec.attempt:
            files = [x.best.finished.weights for x in self._stack if x.best]
            refuse_lost_state(files[0], *BETWEEN_ATTEMPTS)
            load_members(state, files)
        with seeded(state.spec.seed, "dropout", state.device):
            for number, kind in enumerate(phases_of(state.spec)[first:], first):
                state.cast(kind.precision)
                if state.history.running.any():
                    phase = kind(state, self.observer.warn)
                    if saved and number == first:
                        phase.load_state_dict(join_members(saved))
                    phase.run(partial(self._between_rounds, number, phase))
                    if phase.paused:
                        self._take_snapshots(state)
                        self._keep_states(number, phase)
                        return state.history.running.nonzero().flatten().tolist()
        return []

    def _share_time(self) -> None:
        now = time.perf_counter()
        for member in self._stack:
            member.seconds += (now - self._timed_at) / len(self._stack)
        self._timed_at = now

    def _between_rounds(self, number: int, phase: Phase) -> None:
        if isinstance(phase, Descent):
            self._take_snapshots(phase.state)
        if time.perf_counter() - self._reported_at >= self.observer.progress_seconds:
            self._report(phase.state)
        if time.perf_counter() - self._saved_at >= self.observer.checkpoint_seconds:
            self._save(number, phase)

    def _take_snapshots(self, state: State) -> None:
        count = self._stack[0].trial.settings.get("eval.snapshots", 0)
        for i, member in enumerate(self._stack if count > 1 else ()):
            if state.history.running[i]:
                step = member.earlier_steps + state.history.step
                weights = partial(save_weights, state, i)
                member.snapshots = with_snapshot(member.snapshots, step, count, weights)

    def _report(self, state: State) -> None:
        by_step = defaultdict[int, dict[str, float]](dict)
        for member, loss in zip(self._stack, state.history.losses[-1].tolist(), strict=True):
            by_step[member.curve_start + state.history.step][member.trial.id] = loss
        for step, losses in by_step.items():
            share = estimates.share_done(self._stack[0].trial.settings, step, state.spec.attempt)
            self.observer.progressed(step, share, losses)
        self._reported_at = time.perf_counter()

    def _keep_states(self, number: int, phase: Phase) -> None:
        tensors = phase.state_dict()
        for i, member in enumerate(self._stack):
            member.state, member.is_saved = member_bytes(tensors, i), False
            member.phase, member.step = number, member.curve_start + phase.state.history.step

    def _save(self, number: int, phase: Phase) -> None:
        try:
            self._keep_states(number, phase)
        except Exception as error:  # That is no reason to lose the trial.
            self.observer.warn(f"a trial cannot save checkpoints, and trains on: {one_line(error)}")
            self._saved_at = math.inf
            return
        self._share_time()
        self.observer.saved([member.checkpoint() for member in self.members if not member.is_saved])
        for member in self.members:
            member.is_saved = True
        self._saved_at = time.perf_counter()
