"""The queue of stacks from which Tune takes its trials, as memory allows."""

import math
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ray.tune.search import Searcher

from study.scheduling import worker
from study.scheduling.monitor import Work
from study.scheduling.nodes import Allocation, NodePool, allocate
from study.scheduling.stacks import (
    WORKER_GIGABYTES,
    fit_in_memory,
    group_into_stacks,
    learners_within,
    split,
)
from study.settings.estimates import Cost
from study.settings.study_file.resources import Resources
from study.settings.trials import Trial
from study.store.formats import Failure, Finished, Record
from study.store.starts import Checkpoint, Start
from study.support.display import Display
from study.support.processes.environment import search_path

GPU_USE = 0.8  # of the free memory, by rough estimates that leave out the allocator's gaps


class Listener(Protocol):
    """The interface between the scheduler and the rest of a run."""

    display: Display
    user_code: bool  # whether any trial of the study has some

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
class Stack:
    trials: list[Trial]
    workers_lost: int = 0  # since it got further than ever before
    furthest: tuple[int, ...] = ()  # the place of that checkpoint
    gigabytes: float = 0.0
    started: float | None = None
    actor: Any = None
    node: worker.NodeName | None = None  # where it has started


class TuneHook:
    """A base for our searcher and callbacks. Tune pickles them, but we never restore them."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_trial_complete(self, *args: Any, **kwargs: Any) -> None:
        pass


class StackQueue(TuneHook, Searcher):
    """The searcher that hands out stacks. It stays open while one may come back or lead to more."""

    def __init__(
        self, trials: list[Trial], resources: Resources, listener: Listener, pool: NodePool
    ) -> None:
        super().__init__()
        self.listener, self._asked, self._pool = listener, resources, pool
        self._take(allocate(resources, pool))
        self.on_gpu, self.warn = self.allocation.gpus > 0, listener.display.warn
        self.waiting: deque[Stack] = deque()
        self.active: dict[str, Stack] = {}  # by the id of its Tune trial
        self._gpu_gigabytes: float | None = None  # for a stack, once a worker has measured them
        self._most: dict[str, int] = {}  # learners in a stack, by the shapes that ran out of memory
        self._add(trials)

    def _take(self, allocation: Allocation) -> None:
        stack_limit = min(self._asked.memory_gb, allocation.gigabytes - WORKER_GIGABYTES)
        self.allocation, self.resources = allocation, replace(self._asked, memory_gb=stack_limit)

    def follow(self, pool: NodePool) -> None:
        """Plan for the nodes that there are now, unless none of them can run a stack."""
        cpus, gpus = self.allocation.cpus, self.allocation.gpus
        if pool is not self._pool and any(node.slots(cpus, gpus) for node in pool.running):
            self._pool = pool
            self._take(allocate(replace(self._asked, gpus=gpus), pool))

    def work(self) -> Work:
        nodes = [stack.node for stack in self.active.values()]
        stacks = len(self.active) + len(self.waiting)
        busy = frozenset(node.id for node in nodes if node)
        at_once = min(stacks, self.resources.concurrency or stacks)
        return Work(self.allocation.cpus, self.allocation.gpus, at_once, busy, None in nodes)

    def _add(self, trials: list[Trial]) -> None:
        slots, stage, cost = self.allocation.parallel, self.listener.stage, self.listener.cost
        stacks = group_into_stacks(trials, self.resources, self.on_gpu, slots, stage, cost)
        self.waiting += map(Stack, stacks)

    def suggest(self, trial_id: str) -> Any:
        self._add(self.listener.take_due_trials())
        if not self.waiting:
            return None if self.active else Searcher.FINISHED
        if self.on_gpu:
            self.waiting.extendleft(reversed(self._sized_for_gpu(self.waiting.popleft())))
        if not self._has_memory_for(self.waiting[0]):
            return None
        stack = self.active[trial_id] = self.waiting.popleft()
        # They are loaded this late so that they hold the latest checkpoints.
        starts = {t.id: start for t in stack.trials if (start := self.listener.start(t))}
        threads, seconds = max(1, int(self.allocation.cpus)), self.resources.checkpoint_seconds
        work = worker.Assignment(
            stack.trials,
            starts,
            threads,
            self.on_gpu,
            seconds,
            search_path(),
            self.listener.user_code,
            only_measures=self.on_gpu and self._gpu_gigabytes is None,
        )
        return {"assignment": work}

    def resize(self, stack: Stack, free_gigabytes: float) -> None:
        """Take back a stack whose worker has only measured its GPU's free memory."""
        if self._gpu_gigabytes is None:  # Later figures lack what our own stacks have taken.
            self._gpu_gigabytes = GPU_USE * self.allocation.gpus * free_gigabytes
        self.waiting.appendleft(stack)

    def halve(self, stack: Stack) -> None:
        """Take back a stack that ran out of memory, and limit its shape to half as many."""
        shape, half = stack.trials[0].shape, math.ceil(len(stack.trials) / 2)
        if half < self._most.get(shape, math.inf):
            self._most[shape] = half
            self.warn(f"a stack of {len(stack.trials)} ran out of GPU memory, and is halved")
        self.waiting.appendleft(Stack(stack.trials, stack.workers_lost, stack.furthest))

    def _sized_for_gpu(self, stack: Stack) -> list[Stack]:
        """Split a stack by what is known of the GPU's memory. A size that was set is tried."""
        first, count = stack.trials[0], len(stack.trials)
        most = self._most.get(first.shape, count)
        if self._gpu_gigabytes is not None and not self.resources.stack:
            most = min(most, learners_within(self._gpu_gigabytes, self.listener.cost(first)))
        if count <= most:
            return [stack]
        parts = split(stack.trials, math.ceil(count / most))
        return [Stack(part, stack.workers_lost, stack.furthest) for part in parts]

    def _has_memory_for(self, new: Stack) -> bool:
        """Return whether a stack may start. One that seems too large for the machine runs alone."""
        new.gigabytes = new.gigabytes or self.listener.cost(new.trials[0]).peak(len(new.trials))
        needs = [stack.gigabytes for stack in (new, *self.active.values())]
        if new.gigabytes + WORKER_GIGABYTES > (limit := self.allocation.gigabytes):
            self.warn(
                f"a trial may need more than the {max(0, limit):,.1f} GB that trials can have on "
                "this machine, so it runs alone; `--dry-run` shows the estimate"
            )
        return not self.active or fit_in_memory(needs, self.allocation.slots, limit)
