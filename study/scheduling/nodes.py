"""What a Ray can give a study: the nodes that it has, and those that it may yet get."""

import math
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.tune import PlacementGroupFactory
from ruamel.yaml import YAML

from study.scheduling import memory
from study.scheduling.runtime import LABEL, LOCAL
from study.settings.study_file.resources import Resources
from study.support import wording
from study.support.display import duration
from study.support.errors import StudyError
from study.support.secrets import redact

LAUNCHER_FILE = "ray_bootstrap_config.yaml"  # in the head's home folder
KUBERAY_VARIABLE = "KUBERAY_GEN_RAY_START_CMD"  # in each of its pods
GROUP_LABEL = "ray.io/node-group"  # on each node that an autoscaler manages
# The value of LABEL that keeps a node for studies that ask for GPUs. Without it, an autoscaler that
# has run out of other workers would rent such nodes for their CPUs.
GPU_ONLY = "gpu-only"
MIN_PENDING = 8  # Stacks that wait in Tune keep workers warm, and tell an autoscaler to grow.
UNKNOWN_PENDING = 256  # for a cluster that does not tell how far it can grow
LOOK_SECONDS, REMIND_SECONDS = 2, 60
PATIENCE_SECONDS = 300  # for a worker to join a cluster that starts none by itself
_LIMITED = ". A local study has only the cores that its affinity, cgroups and SLURM allow"


class Node(NamedTuple):
    cpus: float
    gpus: float = 0
    gigabytes: float = math.inf
    gpu_only: bool = False

    @classmethod
    def of(cls, resources: Mapping[str, float], labels: Mapping[str, str]) -> "Node":
        amounts = resources.get("CPU", 0), resources.get("GPU", 0)
        return cls(*amounts, resources.get("memory", math.inf) / 1e9, labels.get(LABEL) == GPU_ONLY)

    def slots(self, cpus: float, gpus: float) -> int:
        """How many stacks that ask for so much it can run at once."""
        if self.gpu_only and not gpus:
            return 0
        return int(min(self.cpus / cpus, self.gpus / gpus if gpus else math.inf) + 1e-9)


def _alive() -> list[tuple[Node, Mapping[str, str]]]:
    """Each with its labels."""
    alive = (node for node in ray.nodes() if node["Alive"])
    return [(Node.of(node["Resources"], node["Labels"]), node["Labels"]) for node in alive]


@dataclass(frozen=True)
class Supply:
    running: list[Node]
    # Each kind of worker that may yet come, with the most that there can be. None if not known.
    kinds: list[tuple[Node, int]] | None
    grows: bool  # by itself
    local: bool = False

    @classmethod
    def now(cls) -> "Supply":
        running, labels = map(list, zip(*_alive(), strict=True))
        if labels[0].get(LABEL) == LOCAL:  # though it may be in a pod or on a head
            return cls(running, [], grows=False, local=True)
        if (launcher := _launcher_file()).get("available_node_types"):
            return cls(running, launchable(launcher), grows=True)
        grows = KUBERAY_VARIABLE in os.environ or any(GROUP_LABEL in each for each in labels)
        # Where a head stands alone and trains nothing, its workers have yet to join.
        awaited = grows or not any(node.cpus for node in running)
        return cls(running, None if awaited else [], grows)


def _launcher_file() -> dict[str, Any]:
    path = Path.home() / LAUNCHER_FILE
    return dict(YAML(typ="safe", pure=True).load(path) or {}) if path.exists() else {}


def launchable(launcher: dict[str, Any]) -> list[tuple[Node, int]] | None:
    """None if some kind of worker has resources that only show once it has started."""
    kinds = []
    for name, kind in launcher["available_node_types"].items():
        overall = launcher.get("max_workers", math.inf)
        default = 0 if name == launcher.get("head_node_type") else overall
        if most := min(kind.get("max_workers", default), overall):
            if "CPU" not in kind.get("resources", {}) or most == math.inf:
                return None
            kinds.append((Node.of(kind["resources"], kind.get("labels", {})), most))
    return kinds


@dataclass(frozen=True)
class Allotment:
    cpus: float  # for each stack
    gpus: float
    slots: int  # the stacks that can run at once, as far as that is known
    pending: int  # the stacks that may wait in Tune
    gigabytes: float  # for all running stacks together; only a single machine has a limit
    grows: bool

    def request(self) -> PlacementGroupFactory:
        """What Tune asks of Ray for each stack."""
        where = None if self.gpus else [{LABEL: f"!{GPU_ONLY}"}]
        bundle = {"CPU": self.cpus, "GPU": self.gpus}
        return PlacementGroupFactory([bundle], bundle_label_selector=where)

    def __str__(self) -> str:
        asked = (("CPU", self.cpus), ("GPU", self.gpus))
        return " and ".join(f"{x:g} {name}{'s' * (x != 1)}" for name, x in asked if x)


def allot(resources: Resources, supply: Supply) -> Allotment:
    """Refuses only what no node, running or yet to come, could give."""
    cpus, gpus, running, kinds = resources.cpus, resources.gpus, supply.running, supply.kinds
    if gpus is None:
        gpus = float(any(node.slots(cpus, 1) and not node.gpu_only for node in running))
    now = sum(node.slots(cpus, gpus) for node in running)
    slots = max(now, sum(node.slots(cpus, gpus) * most for node, most in kinds or []))
    if not slots and kinds is not None:
        possible = [*running, *(node for node, _ in kinds)]
        most_cpus = max(node.cpus * (bool(gpus) or not node.gpu_only) for node in possible)
        most_gpus = max(node.gpus for node in possible)
        raise StudyError(
            f"resources: a trial asks for {cpus:g} CPUs and {gpus:g} GPUs, and no node can give "
            f"that (at most {most_cpus:g} CPUs and {most_gpus:g} GPUs); lower resources.cpus "
            f"or resources.gpus{_LIMITED * supply.local}"
        )
    slots = max(1, min(slots, resources.concurrency or slots))
    pending = max(2 * slots, UNKNOWN_PENDING if kinds is None else MIN_PENDING)
    alone = len(running) == 1 and kinds == []
    gigabytes = memory.room(running[0].gigabytes) if alone else math.inf
    return Allotment(cpus, gpus, slots, pending, gigabytes, supply.grows)


class Lookout:
    """Says so while no node can run a trial, and when one has come."""

    def __init__(self, allotment: Allotment, say: Callable[[str], None]) -> None:
        self.allotment, self.say = allotment, say
        self._looked = self._said = -math.inf
        self._since: float | None = None
        self._news = ""

    def look(self) -> None:
        now, asked = time.monotonic(), self.allotment
        if now - self._looked < LOOK_SECONDS:
            return
        self._looked = now
        if able := sum(bool(node.slots(asked.cpus, asked.gpus)) for node, _ in _alive()):
            if self._since is not None:
                joined = wording.counted(able, "worker")
                self.say(f"{joined} joined after {duration(now - self._since)}")
            self._since, self._said = None, -math.inf
            return
        self._since = self._since or now
        if not asked.grows and now - self._since > PATIENCE_SECONDS:
            raise StudyError(
                f"no node with {asked} has been in the cluster for {duration(PATIENCE_SECONDS)}; "
                "add one, and the same command resumes"
            )
        news = _autoscaler_news() if asked.grows else ""
        if now - self._said >= REMIND_SECONDS or news not in ("", self._news):
            self._said, self._news = now, news
            waited = f" ({duration(now - self._since)} so far)" * (now > self._since)
            self.say(f"Waiting for a worker with {asked}{waited}{'. ' * bool(news)}{news}")


def _autoscaler_news() -> str:
    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    if starting := len(status.pending_nodes) + sum(x.count for x in status.pending_launches):
        return f"The cluster is starting {wording.counted(starting, 'node')}"
    if status.failed_launches:
        last = max(status.failed_launches, key=lambda launch: launch.failed_ts_s or 0)
        cause = redact(" ".join((last.details or "").split()))
        return f"The cluster could not start a {last.ray_node_type_name}, and tries again: {cause}"
    return ""
