"""Ray Tune over a queue of stacks.

Each call makes a fresh Tuner whose own state is thrown away: what resumes a study is its
records and checkpoints, which the listener keeps.
"""

import logging
import time
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import tune
from ray.tune import TuneError
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.search import Searcher

from study.scheduling import memory, worker
from study.scheduling.listener import Listener
from study.scheduling.nodes import Allotment, Lookout, Supply, allot
from study.scheduling.stacks import deal
from study.settings.study_file.resources import Resources
from study.settings.trials import Trial
from study.store.formats import Failure, Record
from study.support.environment import environment, search_path
from study.support.errors import StudyError
from study.support.scratch import scratch_folder
from study.support.secrets import redact

_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # it would swallow Ctrl-C
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints even at verbose=0
}


@dataclass
class _Job:
    stack: list[Trial]
    workers_lost: int = 0  # since it got further than ever before
    furthest: tuple[int, ...] = ()  # the place of that checkpoint
    gigabytes: float = 0.0
    started: float | None = None
    actor: Any = None
    assignment: worker.Assignment | None = None


class _Unpickled:
    """Tune pickles its searcher and callbacks, for a restore that we never ask for."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Silence(TrialProgressCallback):
    """Takes the place of Tune's own, which prints each completion even at verbose=0."""

    def on_trial_complete(self, *args: Any, **kwargs: Any) -> None:
        pass


class _NoGpu(Exception):
    """A worker found that torch cannot use the GPU that it was granted."""


class _Queue(_Unpickled, Searcher):
    """Hands Tune the stacks in order, and stays open while one might come back or lead to more."""

    def __init__(
        self, trials: list[Trial], resources: Resources, allotment: Allotment, listener: Listener
    ) -> None:
        super().__init__()
        stack_limit = min(resources.memory_gb, allotment.gigabytes - memory.WORKER_GIGABYTES)
        self.resources = replace(resources, memory_gb=stack_limit)
        self.allotment, self.listener = allotment, listener
        self.waiting: deque[_Job] = deque()
        self.active: dict[str, _Job] = {}
        self._add(trials)

    def _add(self, trials: list[Trial]) -> None:
        given, listener = self.allotment, self.listener
        stacks = deal(
            trials, self.resources, given.gpus > 0, given.slots, listener.stage, listener.cost
        )
        self.waiting.extend(map(_Job, stacks))

    def left(self) -> list[Trial]:
        return [trial for job in (*self.active.values(), *self.waiting) for trial in job.stack]

    def set_search_properties(self, *args: Any, **kwargs: Any) -> bool:
        return True

    def suggest(self, trial_id: str) -> Any:
        self._add(self.listener.more())
        if not self.waiting:
            return None if self.active else Searcher.FINISHED
        if not self._has_room_for(self.waiting[0]):
            return None
        job = self.active[trial_id] = self.waiting.popleft()
        # Only now, so that it has the latest checkpoints.
        starts = {trial.id: start for trial in job.stack if (start := self.listener.start(trial))}
        threads, on_gpu = max(1, int(self.allotment.cpus)), self.allotment.gpus > 0
        seconds = self.resources.checkpoint_seconds
        job.assignment = worker.Assignment(
            job.stack, starts, threads, on_gpu, seconds, search_path()
        )
        return {"assignment": job.assignment}

    def _has_room_for(self, job: _Job) -> bool:
        """A stack that is too large even alone is tried alone, as the estimate may be too high."""
        job.gigabytes = job.gigabytes or self.listener.cost(job.stack[0]).peak(len(job.stack))
        needs, given = [j.gigabytes for j in (job, *self.active.values())], self.allotment
        if memory.fits(needs, given.slots, given.gigabytes):
            return True
        if not memory.fits([job.gigabytes], 1, given.gigabytes):
            self.listener.warn(
                f"a trial may need more than the {max(0, given.gigabytes):,.1f} GB that trials can "
                "have on this machine, so it runs alone; `--dry-run` shows the estimate"
            )
        return not self.active

    def on_trial_complete(self, *args: Any, **kwargs: Any) -> None:
        pass


class _Overseer(_Unpickled, tune.Callback):
    """Passes the workers' news on, and queues again what deserves another try."""

    def __init__(self, queue: _Queue) -> None:
        self.queue, self.resources, self.listener = queue, queue.resources, queue.listener
        self.lookout = Lookout(queue.allotment, queue.listener.waiting)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        # Removed from the result, as Tune would otherwise hold every weight until the study ends.
        news: worker.News = result.pop("news")
        kind, details = news.kind, news.details
        if (job := self.queue.active.get(trial.trial_id)) is None:
            return
        if kind == "started":
            job.started, job.actor = time.monotonic(), trial.temporary_state.ray_actor
            assert job.assignment
            job.assignment.take()  # The worker has its own copy.
            self.listener.started(job.stack)
        elif kind == "unusable":
            raise _NoGpu(*details)
        elif kind == "saved":
            # Spot workers may be lost any number of times in a long trial.
            if (place := max((saved.place for saved in details[0]), default=())) > job.furthest:
                job.workers_lost, job.furthest = 0, place
            self.listener.saved(*details)
        elif kind in ("progressed", "trained", "warn"):
            getattr(self.listener, kind)(*details)
        elif kind == "printed":
            self.listener.printed(job.stack, *details)
        elif kind == "crashed":
            self._give_up(self.queue.active.pop(trial.trial_id), *details)
        else:
            for record, weights in details[0]:
                self.listener.finished(Record.parse(record, "a worker's record"), weights)
            del self.queue.active[trial.trial_id]

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        if (job := self.queue.active.pop(trial.trial_id, None)) is None:
            return
        if job.workers_lost < self.resources.retries:
            self.listener.warn("a worker was lost; its trials go on from any checkpoints they have")
            self.queue.waiting.appendleft(_Job(job.stack, job.workers_lost + 1, job.furthest))
        else:
            cause = f"its worker died on each of {job.workers_lost + 1} tries"
            self._give_up(job, cause, redact(str(trial.get_error() or "")))

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        if job := self.queue.active.pop(trial.trial_id, None):
            self._give_up(job, "its code exited before training ended")

    def on_step_begin(self, iteration: int, trials: Any, **info: Any) -> None:
        self.lookout.look()
        if (limit := self.resources.time_limit) is None:
            return
        for trial_id, job in list(self.queue.active.items()):
            if job.started and time.monotonic() - job.started > limit * len(job.stack):
                ray.kill(self.queue.active.pop(trial_id).actor)
                self._fail(job, f"it ran past resources.time_limit ({limit:g} s)")

    def _give_up(self, job: _Job, cause: str, details: str = "") -> None:
        if len(job.stack) == 1:
            self._fail(job, cause, details)
        else:  # One learner may be to blame, so each gets a try of its own.
            self.queue.waiting.extend(_Job([trial], job.workers_lost) for trial in job.stack)

    def _fail(self, job: _Job, cause: str, details: str = "") -> None:
        for trial in job.stack:
            self.listener.failed(Failure(id=trial.id, cause=cause, details=details))


def run_trials(trials: list[Trial], resources: Resources, listener: Listener) -> None:
    """Returns once the listener has heard that each trial finished or failed. Needs a Ray."""
    queue = _Queue(trials, resources, allot(resources, Supply.now()), listener)
    try:
        return _tune(queue)
    except _NoGpu as cause:
        if resources.gpus:
            raise StudyError(
                f"resources.gpus: torch cannot use the GPU that a trial was granted ({cause}). "
                "Install a torch with CUDA and a driver that suits it, or set resources.gpus=0"
            ) from None
        listener.warn(
            f"torch cannot use the GPU ({cause}), so the study runs on the CPUs; with "
            "resources.gpus=0 it starts there at once"
        )
    run_trials(queue.left(), replace(resources, gpus=0), listener)


def _tune(queue: _Queue) -> None:
    allotment = queue.allotment
    # Tune reads it once, so it must allow for every node that may yet come.
    pending = {"TUNE_MAX_PENDING_TRIALS_PG": str(allotment.pending)}
    with scratch_folder() as scratch, environment(_TUNE_SETTINGS | pending), _quiet():
        tuner = tune.Tuner(
            tune.with_resources(worker.train, allotment.request()),
            tune_config=tune.TuneConfig(
                search_alg=queue,
                num_samples=-1,
                reuse_actors=True,
                max_concurrent_trials=queue.resources.concurrency,
                trial_dirname_creator=lambda trial: str(trial.trial_id),
            ),
            run_config=tune.RunConfig(
                storage_path=str(scratch), callbacks=[_Overseer(queue), _Silence()], verbose=0
            ),
        )
        try:
            tuner.fit()
        except TuneError as wrapped:  # Tune wraps what a callback raises, such as a full disk.
            cause: BaseException | None = wrapped
            while isinstance(cause, TuneError):
                cause = cause.__context__
            raise cause or wrapped from None
        finally:
            for job in queue.active.values():
                if job.actor:
                    ray.kill(job.actor)


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
