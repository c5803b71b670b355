"""Following a cluster's nodes while a study runs, and asking a provider for workers."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

import ray

from study.scheduling.nodes import Node, NodePool, running_nodes
from study.scheduling.own_ray.start import JOB_LABEL, Head
from study.support import wording
from study.support.display import duration
from study.support.privacy.secrets import redact

POLL_SECONDS, REMIND_SECONDS = 1, 60


class Demand(NamedTuple):
    """What a study needs of its workers, each of which is named by its job's id."""

    workers: int  # that it could keep busy
    joined: frozenset[str]
    idle: frozenset[str]  # those of them that no stack runs on or waits for
    is_training: bool


class WorkerProvider(Protocol):
    """A source of worker nodes other than Ray's autoscaler, for a head that we start."""

    host: str  # the address at which workers reach this machine
    most_workers: int

    def open(self, head: Head) -> None: ...

    def scale(self, demand: Demand) -> str | None:
        """Get or give back workers. Return a sentence on those to come, or None if none will."""

    def close(self) -> None: ...


class Work(NamedTuple):
    """A study's stacks, as far as its nodes are concerned."""

    cpus: float  # for each stack
    gpus: float
    stacks: int  # that could run at once
    busy_nodes: frozenset[str] = frozenset()
    lacks_room: bool = True  # whether any stack waits for a worker

    def __str__(self) -> str:
        asked = (("CPU", self.cpus), ("GPU", self.gpus))
        return " and ".join(f"{x:g} {name}{'' if x == 1 else 's'}" for name, x in asked if x)


class NodeMonitor:
    """A monitor that keeps `pool` up to date, and tells the user while no node can run a trial.

    It waits without a limit, as a worker may be in a queue for hours.
    """

    def __init__(self, say: Callable[[str], None], provider: WorkerProvider | None) -> None:
        self.say, self.provider = say, provider
        self.pool = self._read_pool()
        self._polled_at = self._said_at = -math.inf
        self._waiting_since: float | None = None
        self._status = ""

    def _read_pool(self) -> NodePool:
        return NodePool.current(self.provider.most_workers if self.provider else 0)

    def wait_until_known(self, work: Work) -> None:
        """Wait for the first worker, where only that can show what workers have."""
        while self.pool.launchable is None and not self.pool.autoscales:
            self.poll(lambda: work)
            time.sleep(0.1)

    def poll(self, current_work: Callable[[], Work]) -> None:
        if (now := time.monotonic()) - self._polled_at < POLL_SECONDS:
            return
        self._polled_at, work = now, current_work()
        if running_nodes() != self.pool.running:
            self.pool = self._read_pool()
        able = [node for node in self.pool.running if node.slots(work.cpus, work.gpus)]
        status = self.provider.scale(_demand(work, able)) if self.provider else ""
        if status is None:
            return
        waited = now - (self._waiting_since or now)
        if able:
            if self._waiting_since is not None:
                self.say(f"{wording.counted(len(able), 'worker')} joined after {duration(waited)}")
            self._waiting_since, self._said_at = None, -math.inf
            return
        self._waiting_since = self._waiting_since or now
        status = _autoscaler_status() if self.pool.autoscales else status
        if now - self._said_at >= REMIND_SECONDS or status not in ("", self._status):
            self._said_at, self._status = now, status
            so_far = f" ({duration(waited)} so far)" if waited else ""
            text = f"Waiting for a worker with {work}{so_far}"
            self.say(f"{text}. {status}" if status else text)


def _demand(work: Work, nodes: list[Node]) -> Demand:
    each = min((node.slots(work.cpus, work.gpus) for node in nodes), default=1)
    idle = [] if work.lacks_room else [x for x in nodes if x.id not in work.busy_nodes]
    joined_jobs, idle_jobs = (frozenset(x.labels[JOB_LABEL] for x in xs) for xs in (nodes, idle))
    return Demand(math.ceil(work.stacks / each), joined_jobs, idle_jobs, bool(work.busy_nodes))


def _autoscaler_status() -> str:
    from ray.autoscaler.v2.sdk import get_cluster_status  # Slow to import, for a local study.

    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    if starting := len(status.pending_nodes) + sum(x.count for x in status.pending_launches):
        return f"The cluster is starting {wording.counted(starting, 'node')}"
    if status.failed_launches:
        last = max(status.failed_launches, key=lambda launch: launch.failed_ts_s or 0)
        cause = redact(" ".join((last.details or "").split()))
        return f"The cluster could not start a {last.ray_node_type_name}, and tries again: {cause}"
    return ""
