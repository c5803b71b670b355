"""Ray Tune over a queue of stacks.

Each call makes a fresh Tuner whose own state is thrown away: what resumes a study is its
records and checkpoints, which the listener keeps.
"""

import logging
import time
import warnings
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.progress_reporter import TrialProgressCallback

from study.scheduling import worker
from study.scheduling.monitor import NodeMonitor, Work, WorkerProvider
from study.scheduling.nodes import GPU_ONLY
from study.scheduling.own_ray.start import LABEL
from study.scheduling.stack_queue import Listener, Stack, StackQueue, TuneHook
from study.settings.study_file.resources import Resources
from study.settings.trials import Trial
from study.store.formats import Failure, Record
from study.support.errors import StudyError
from study.support.privacy.secrets import redact
from study.support.processes.environment import environment
from study.support.processes.scratch import scratch_folder

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # it would swallow Ctrl-C
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints even at verbose=0
}


class _NoProgressOutput(TuneHook, TrialProgressCallback):
    """A stand-in for Tune's progress callback, which prints each completion even at verbose=0."""


class _UnusableGpu(Exception):
    """A worker found that torch cannot use the GPU that it was granted."""


class _Supervisor(TuneHook, tune.Callback):
    """The callback that passes the workers' messages on, and queues what deserves another try."""

    def __init__(self, queue: StackQueue, monitor: NodeMonitor) -> None:
        self.queue, self.active, self.listener = queue, queue.active, queue.listener
        self.monitor = monitor

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        # Removed from the result, as Tune would otherwise hold every weight until the study ends.
        message: worker.Message = result.pop("message")
        if (stack := self.active.get(trial.trial_id)) is None:
            return
        match message.kind, message.details:
            case "started", [node]:
                stack.started, stack.actor = time.monotonic(), trial.temporary_state.ray_actor
                stack.node = node
                trial.config["assignment"].take()  # The worker has its own copy.
                self.listener.started(stack.trials)
            case "left", _:  # It has saved, so this is no loss.
                del self.active[trial.trial_id]
                self.queue.waiting.appendleft(
                    Stack(stack.trials, stack.workers_lost, stack.furthest)
                )
            case "unusable", [cause]:
                raise _UnusableGpu(cause)
            case "measured", [gigabytes]:
                self.queue.resize(self.active.pop(trial.trial_id), gigabytes)
            case "out_of_memory", [cause, details]:
                self._halve_or_fail(self.active.pop(trial.trial_id), cause, details)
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
            where = f" on the node {stack.node}" if stack.node else ""
            self.queue.warn(
                f"a worker was lost{where}; its trials go on from any checkpoints they have"
            )
            self.queue.waiting.appendleft(Stack(stack.trials, tries, stack.furthest))
        else:
            details = redact(str(trial.get_error() or ""))
            self._split_or_fail(stack, f"its worker died on each of {tries} tries", details)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        if stack := self.active.pop(trial.trial_id, None):
            self._split_or_fail(stack, "its code exited before training ended")

    def on_step_begin(self, iteration: int, trials: Any, **_: Any) -> None:
        self.monitor.poll(self.queue.work)
        self.queue.follow(self.monitor.pool)
        if (limit := self.queue.resources.time_limit) is None:
            return
        for trial_id, stack in list(self.active.items()):
            if stack.started and time.monotonic() - stack.started > limit * len(stack.trials):
                ray.kill(self.active.pop(trial_id).actor)
                cause = f"it ran past resources.time_limit ({limit:g} s)"
                for trial in stack.trials:
                    self.listener.failed(Failure(id=trial.id, cause=cause))

    def _halve_or_fail(self, stack: Stack, cause: str, details: str) -> None:
        if len(stack.trials) > 1:
            return self.queue.halve(stack)
        advice = (
            "its learner does not fit in the GPU's memory even alone; make the learner, its batch "
            "or its test smaller, or set resources.gpus=0 to use the CPU"
        )
        self._split_or_fail(stack, f"{advice} ({cause})", details)

    def _split_or_fail(self, stack: Stack, cause: str, details: str = "") -> None:
        if len(stack.trials) == 1:
            self.listener.failed(Failure(id=stack.trials[0].id, cause=cause, details=details))
        else:  # One learner may be to blame, so each gets a try of its own.
            self.queue.waiting += (Stack([trial], stack.workers_lost) for trial in stack.trials)


def run_trials(
    trials: list[Trial],
    resources: Resources,
    listener: Listener,
    provider: WorkerProvider | None = None,
) -> None:
    """Run trials on the connected Ray, until the listener has heard that each has ended."""
    monitor = NodeMonitor(listener.display.announce, provider)
    at_once = min(len(trials), resources.concurrency or len(trials))
    monitor.wait_until_known(Work(resources.cpus, resources.gpus or 0, at_once))
    queue = StackQueue(trials, resources, listener, monitor.pool)
    try:
        return _tune(queue, monitor)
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
    run_trials(left, replace(resources, gpus=0), listener, provider)


def _tune(queue: StackQueue, monitor: NodeMonitor) -> None:
    allocation, logger = queue.allocation, logging.getLogger("ray")
    # Tune reads it once, so it must allow for every node that may yet come.
    settings = _TUNE_SETTINGS | {"TUNE_MAX_PENDING_TRIALS_PG": str(allocation.pending)}
    with scratch_folder() as scratch, environment(settings), ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings(action="ignore"))
        # For its usage statistics, Tune would first import MLflow and any other tracker.
        undo.enter_context(patch("ray.air._internal.usage.tag_callbacks"))
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        request = tune.PlacementGroupFactory(
            [{"CPU": allocation.cpus, "GPU": allocation.gpus}],
            bundle_label_selector=None if queue.on_gpu else [{LABEL: f"!{GPU_ONLY}"}],
        )
        callbacks: list[tune.Callback] = [_Supervisor(queue, monitor), _NoProgressOutput()]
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
