"""Ray Tune over a queue of stacks.

Each call makes a fresh Tuner whose own state is thrown away: what resumes a study is its
records and checkpoints, which the listener keeps.
"""

import logging
import time
import warnings
from collections import deque
from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Protocol

import ray
from ray import tune
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.search import Searcher

from study.scheduling import worker
from study.scheduling.nodes import GPU_ONLY, LABEL, NodeMonitor, NodePool, allocate
from study.scheduling.stacks import WORKER_GIGABYTES, fit_in_memory, group_into_stacks
from study.settings.estimates import Cost
from study.settings.study_file.resources import Resources
from study.settings.trials import Trial
from study.store.formats import Checkpoint, Failure, Finished, Record, Start
from study.support.display import Display
from study.support.errors import StudyError
from study.support.privacy.secrets import redact
from study.support.processes.environment import environment, search_path
from study.support.processes.scratch import scratch_folder

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # it would swallow Ctrl-C
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints even at verbose=0
}


class Listener(Protocol):
    """The interface between the scheduler and the rest of a run."""

    display: Display

    def take_due_trials(self) -> list[Trial]:
        """Return the trials that have become due since the last call."""

    def stage(self, trial: Trial) -> Hashable:
        """Return a key that is equal for trials that have come equally far."""

    def cost(self, trial: Trial) -> Cost: ...

    def start(self, trial: Trial) -> Start | None:
        """Return the checkpoint or the trained learner that the trial can resume from, if any."""

    def started(self, stack: list[Trial]) -> None: ...

    def progressed(self, step: int, share: float, losses: dict[str, float]) -> None: ...

    def saved(self, checkpoints: list[Checkpoint]) -> None: ...

    def trained(self, untested: list[Finished]) -> None:
        """Keep trained learners, so that they need not train again if their test fails."""

    def searched(self, so_far: Finished) -> None:
        """Keep a record whose search for the worst exact fit has yet to end."""

    def printed(self, stack: list[Trial], text: str) -> None:
        """Keep all that the user's code has printed so far."""

    def finished(self, record: Record, weights: bytes) -> None: ...

    def failed(self, failure: Failure) -> None: ...


@dataclass
class _Stack:
    trials: list[Trial]
    workers_lost: int = 0  # since it got further than ever before
    furthest: tuple[int, ...] = ()  # the place of that checkpoint
    gigabytes: float = 0.0
    started: float | None = None
    actor: Any = None


class _TuneHook:
    """A base for our searcher and callbacks. Tune pickles them, but we never restore them."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_trial_complete(self, *args: Any, **kwargs: Any) -> None:
        pass


class _NoProgressOutput(_TuneHook, TrialProgressCallback):
    """A stand-in for Tune's progress callback, which prints each completion even at verbose=0."""


class _UnusableGpu(Exception):
    """A worker found that torch cannot use the GPU that it was granted."""


class _Queue(_TuneHook, Searcher):
    """The searcher that hands out stacks. It stays open while one may come back or lead to more."""

    def __init__(self, trials: list[Trial], resources: Resources, listener: Listener) -> None:
        super().__init__()
        self.allocation, self.listener = allocate(resources, NodePool.current()), listener
        stack_limit = min(resources.memory_gb, self.allocation.gigabytes - WORKER_GIGABYTES)
        self.resources = replace(resources, memory_gb=stack_limit)
        self.on_gpu, self.warn = self.allocation.gpus > 0, listener.display.warn
        self.waiting: deque[_Stack] = deque()
        self.active: dict[str, _Stack] = {}  # by the id of its Tune trial
        self._add(trials)

    def _add(self, trials: list[Trial]) -> None:
        slots, stage, cost = self.allocation.slots, self.listener.stage, self.listener.cost
        stacks = group_into_stacks(trials, self.resources, self.on_gpu, slots, stage, cost)
        self.waiting += map(_Stack, stacks)

    def suggest(self, trial_id: str) -> Any:
        self._add(self.listener.take_due_trials())
        if not self.waiting:
            return None if self.active else Searcher.FINISHED
        if not self._has_memory_for(self.waiting[0]):
            return None
        stack = self.active[trial_id] = self.waiting.popleft()
        # They are loaded this late so that they hold the latest checkpoints.
        starts = {t.id: start for t in stack.trials if (start := self.listener.start(t))}
        threads, seconds = max(1, int(self.allocation.cpus)), self.resources.checkpoint_seconds
        work = worker.Assignment(stack.trials, starts, threads, self.on_gpu, seconds, search_path())
        return {"assignment": work}

    def _has_memory_for(self, new: _Stack) -> bool:
        """Return whether a stack may start. One that seems too large for the machine runs alone."""
        new.gigabytes = new.gigabytes or self.listener.cost(new.trials[0]).peak(len(new.trials))
        needs = [stack.gigabytes for stack in (new, *self.active.values())]
        if new.gigabytes + WORKER_GIGABYTES > (limit := self.allocation.gigabytes):
            self.warn(
                f"a trial may need more than the {max(0, limit):,.1f} GB that trials can have on "
                "this machine, so it runs alone; `--dry-run` shows the estimate"
            )
        return not self.active or fit_in_memory(needs, self.allocation.slots, limit)


class _Supervisor(_TuneHook, tune.Callback):
    """The callback that passes the workers' messages on, and queues what deserves another try."""

    def __init__(self, queue: _Queue) -> None:
        self.queue, self.active, self.listener = queue, queue.active, queue.listener
        self.monitor = NodeMonitor(queue.allocation, queue.listener.display.announce)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        # Removed from the result, as Tune would otherwise hold every weight until the study ends.
        message: worker.Message = result.pop("message")
        if (stack := self.active.get(trial.trial_id)) is None:
            return
        match message.kind, message.details:
            case "started", _:
                stack.started, stack.actor = time.monotonic(), trial.temporary_state.ray_actor
                trial.config["assignment"].take()  # The worker has its own copy.
                self.listener.started(stack.trials)
            case "unusable", [cause]:
                raise _UnusableGpu(cause)
            case "saved", [checkpoints]:
                # Spot workers may be lost any number of times in a long trial.
                if (place := max((x.place for x in checkpoints), default=())) > stack.furthest:
                    stack.workers_lost, stack.furthest = 0, place
                self.listener.saved(checkpoints)
            case "printed", [text]:
                self.listener.printed(stack.trials, text)
            case "crashed", [cause, details]:
                self._split_or_fail(self.active.pop(trial.trial_id), cause, details)
            case "finished", [learners]:
                for record, weights in learners:
                    self.listener.finished(Record.parse(record, "a worker's record"), weights)
                del self.active[trial.trial_id]
            case "warn", [text]:
                self.queue.warn(text)
            case ("progressed" | "trained" | "searched") as method, arguments:
                getattr(self.listener, method)(*arguments)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        if (stack := self.active.pop(trial.trial_id, None)) is None:
            return
        if (tries := stack.workers_lost + 1) <= self.queue.resources.retries:
            self.queue.warn("a worker was lost; its trials go on from any checkpoints they have")
            self.queue.waiting.appendleft(_Stack(stack.trials, tries, stack.furthest))
        else:
            details = redact(str(trial.get_error() or ""))
            self._split_or_fail(stack, f"its worker died on each of {tries} tries", details)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        if stack := self.active.pop(trial.trial_id, None):
            self._split_or_fail(stack, "its code exited before training ended")

    def on_step_begin(self, iteration: int, trials: Any, **_: Any) -> None:
        self.monitor.poll()
        if (limit := self.queue.resources.time_limit) is None:
            return
        for trial_id, stack in list(self.active.items()):
            if stack.started and time.monotonic() - stack.started > limit * len(stack.trials):
                ray.kill(self.active.pop(trial_id).actor)
                cause = f"it ran past resources.time_limit ({limit:g} s)"
                for trial in stack.trials:
                    self.listener.failed(Failure(id=trial.id, cause=cause))

    def _split_or_fail(self, stack: _Stack, cause: str, details: str = "") -> None:
        if len(stack.trials) == 1:
            self.listener.failed(Failure(id=stack.trials[0].id, cause=cause, details=details))
        else:  # One learner may be to blame, so each gets a try of its own.
            self.queue.waiting += (_Stack([trial], stack.workers_lost) for trial in stack.trials)


def run_trials(trials: list[Trial], resources: Resources, listener: Listener) -> None:
    """Run trials on the connected Ray, until the listener has heard that each has ended."""
    queue = _Queue(trials, resources, listener)
    try:
        return _tune(queue)
    except _UnusableGpu as cause:
        if resources.gpus:
            raise StudyError(
                f"resources.gpus: torch cannot use the GPU that a trial was granted ({cause}). "
                "Install a torch with CUDA and a driver that suits it, or set resources.gpus=0"
            ) from None
        listener.display.warn(
            f"torch cannot use the GPU ({cause}), so the study runs on the CPUs; with "
            "resources.gpus=0 it starts there at once"
        )
    left = [trial for stack in (*queue.active.values(), *queue.waiting) for trial in stack.trials]
    run_trials(left, replace(resources, gpus=0), listener)


def _tune(queue: _Queue) -> None:
    allocation, logger = queue.allocation, logging.getLogger("ray")
    # Tune reads it once, so it must allow for every node that may yet come.
    settings = _TUNE_SETTINGS | {"TUNE_MAX_PENDING_TRIALS_PG": str(allocation.pending)}
    with scratch_folder() as scratch, environment(settings), ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings(action="ignore"))
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        request = tune.PlacementGroupFactory(
            [{"CPU": allocation.cpus, "GPU": allocation.gpus}],
            bundle_label_selector=None if queue.on_gpu else [{LABEL: f"!{GPU_ONLY}"}],
        )
        callbacks: list[tune.Callback] = [_Supervisor(queue), _NoProgressOutput()]
        tuner = tune.Tuner(
            tune.with_resources(worker.train, request),
            tune_config=tune.TuneConfig(
                search_alg=queue,
                num_samples=-1,
                reuse_actors=True,
                max_concurrent_trials=queue.resources.concurrency,
                trial_dirname_creator=lambda trial: str(trial.trial_id),
            ),
            run_config=tune.RunConfig(storage_path=str(scratch), callbacks=callbacks, verbose=0),
        )
        try:
            tuner.fit()
        except tune.TuneError as wrapped:  # Tune wraps what a callback raises, such as a full disk.
            cause: BaseException | None = wrapped
            while isinstance(cause, tune.TuneError):
                cause = cause.__context__
            raise cause or wrapped from None
        finally:
            for stack in queue.active.values():
                if stack.actor:
                    ray.kill(stack.actor)
