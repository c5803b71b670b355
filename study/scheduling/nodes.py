"""The nodes that a Ray has or may yet get, and what a study asks of them."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ruamel.yaml import YAML

from study.scheduling.own_ray.preparation import LAUNCHER_FILE
from study.scheduling.own_ray.start import LABEL, LOCAL
from study.scheduling.stacks import DRIVER_GIGABYTES
from study.settings.study_file.resources import Resources
from study.support.errors import StudyError

KUBERAY_VARIABLE = "KUBERAY_GEN_RAY_START_CMD"  # in each of its pods
GROUP_LABEL = "ray.io/node-group"  # on each node that an autoscaler manages
# The value of LABEL that keeps a node for studies that ask for GPUs. Without it, an autoscaler that
# has run out of other workers would rent such nodes for their CPUs.
GPU_ONLY = "gpu-only"
MIN_PENDING = 8  # Stacks that wait in Tune keep workers warm, and tell an autoscaler to grow.
UNKNOWN_PENDING = 256  # for a cluster that does not tell how far it can grow
_LOCAL_LIMITS = ". A local study has only the cores that its affinity, cgroups and SLURM allow"


class Node(NamedTuple):
    cpus: float
    gpus: float = 0
    gigabytes: float = math.inf
    labels: Mapping[str, str] = {}
    id: str = ""  # of a running node

    @classmethod
    def of(cls, resources: Mapping[str, float], labels: Mapping[str, str], id: str = "") -> "Node":
        gigabytes = resources.get("memory", math.inf) / 1e9
        return cls(resources.get("CPU", 0), resources.get("GPU", 0), gigabytes, labels, id)

    @property
    def gpu_only(self) -> bool:
        return self.labels.get(LABEL) == GPU_ONLY

    def slots(self, cpus: float, gpus: float) -> int:
        """Return how many stacks that each ask for so much the node can run at once."""
        if self.gpu_only and not gpus:
            return 0
        return int(min(self.cpus / cpus, self.gpus / gpus if gpus else math.inf) + 1e-9)


def running_nodes() -> list[Node]:
    found = sorted(ray.nodes(), key=lambda node: node["NodeID"])
    return [Node.of(x["Resources"], x["Labels"], x["NodeID"]) for x in found if x["Alive"]]


class NodePool(NamedTuple):
    running: list[Node]
    # Each kind of worker that may yet come, with the most that there can be. None if not known.
    launchable: list[tuple[Node, int]] | None
    autoscales: bool

    @classmethod
    def current(cls, provided: int = 0) -> "NodePool":
        """Read the connected Ray's nodes. `provided` is the most workers that a provider adds."""
        running, path = running_nodes(), Path.home() / LAUNCHER_FILE
        if provided:  # They are taken to be like the first.
            first = [(node, provided) for node in running if node.cpus][:1]
            return cls(running, first or None, autoscales=False)
        if running[0].labels.get(LABEL) == LOCAL:  # though it may be in a pod or on a head
            return cls(running, [], autoscales=False)
        launcher = YAML(typ="safe", pure=True).load(path) if path.exists() else None
        if launcher and launcher.get("available_node_types"):
            return cls(running, launchable_nodes(launcher), autoscales=True)
        autoscales = KUBERAY_VARIABLE in os.environ or any(GROUP_LABEL in n.labels for n in running)
        # Where a head stands alone and trains nothing, its workers have yet to join.
        more_to_come = autoscales or not any(node.cpus for node in running)
        return cls(running, None if more_to_come else [], autoscales)


def launchable_nodes(launcher: dict[str, Any]) -> list[tuple[Node, int]] | None:
    """Read a launcher file's kinds of worker, or return None if some size or number is unknown."""
    kinds, overall = [], launcher.get("max_workers", math.inf)
    for name, kind in launcher["available_node_types"].items():
        default = 0 if name == launcher.get("head_node_type") else overall
        if most := min(kind.get("max_workers", default), overall):
            if "CPU" not in kind.get("resources", {}) or most == math.inf:
                return None
            kinds.append((Node.of(kind["resources"], kind.get("labels", {})), most))
    return kinds


class Allocation(NamedTuple):
    cpus: float  # for each stack
    gpus: float
    slots: int  # the stacks that can run at once, as far as that is known
    pending: int  # the stacks that may wait in Tune
    gigabytes: float  # for all running stacks together; only a single machine has a limit

    @property
    def parallel(self) -> int:
        """The stacks that compute at the same moment. Those that share a GPU take turns on it."""
        return math.ceil(self.slots * self.gpus - 1e-9) if self.gpus else self.slots


def allocate(resources: Resources, pool: NodePool) -> Allocation:
    """Decide what to ask of Ray. Refuse only what no node, running or yet to come, could give."""
    cpus, gpus, running, kinds = resources.cpus, resources.gpus, pool.running, pool.launchable
    alone = len(running) == 1 and kinds == []
    if gpus is None:
        gpus = float(any(node.slots(cpus, 1) and not node.gpu_only for node in running))
    now = sum(node.slots(cpus, gpus) for node in running)
    slots = max(now, sum(node.slots(cpus, gpus) * most for node, most in kinds or []))
    if not slots and kinds is not None:
        possible = [*running, *(node for node, _ in kinds)]
        most_cpus = max(0 if node.gpu_only and not gpus else node.cpus for node in possible)
        most_gpus = max(node.gpus for node in possible)
        is_local = alone and running[0].labels.get(LABEL) == LOCAL
        raise StudyError(
            f"resources: a trial asks for {cpus:g} CPUs and {gpus:g} GPUs, and no node can give "
            f"that (at most {most_cpus:g} CPUs and {most_gpus:g} GPUs); lower resources.cpus "
            f"or resources.gpus{_LOCAL_LIMITS if is_local else ''}"
        )
    slots = max(1, min(slots, resources.concurrency or slots))
    pending = max(2 * slots, UNKNOWN_PENDING if kinds is None else MIN_PENDING)
    gigabytes = running[0].gigabytes - DRIVER_GIGABYTES if alone else math.inf
    return Allocation(cpus, gpus, slots, pending, gigabytes)
