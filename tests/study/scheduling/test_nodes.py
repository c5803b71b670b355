"""What a study asks of a Ray. tests/end_to_end has real clusters."""

import math
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from study import StudyError
from study.scheduling import monitor
from study.scheduling.monitor import Demand, NodeMonitor, Work
from study.scheduling.nodes import Node, NodePool, allocate, launchable_nodes
from study.scheduling.own_ray.start import JOB_LABEL
from study.scheduling.stack_queue import StackQueue
from study.scheduling.stacks import DRIVER_GIGABYTES
from study.settings.study_file.resources import Resources
from study.support.display import Display
from study.support.imports import ROOT

HEAD = Node(cpus=0)
SHIPPED = launchable_nodes(YAML(typ="safe").load(ROOT / "cluster.yaml"))


@pytest.mark.parametrize(
    ("asked", "slots", "gpus"),
    [({}, 8 * 16, 0), ({"cpus": 16}, 8, 0), ({"gpus": 1}, 2, 1), ({"gpus": 0.25}, 8, 0.25)],
)
def test_a_study_asks_the_empty_shipped_cluster_for_all_that_it_can_use(asked, slots, gpus):
    given = allocate(Resources(**asked), NodePool([HEAD], SHIPPED, autoscales=True))
    assert (given.slots, given.gpus) == (slots, gpus)
    assert given.pending >= slots


def test_a_gpu_worker_left_over_from_another_study_is_not_taken_by_default():
    running = [HEAD, *(node for node, _ in SHIPPED if node.gpus)]
    assert allocate(Resources(), NodePool(running, SHIPPED, autoscales=True)).gpus == 0
    assert allocate(Resources(), NodePool([Node(8, 1)], [], autoscales=False)).gpus == 1


@pytest.mark.parametrize("asked", [{"cpus": 17}, {"gpus": 2}, {"cpus": 9, "gpus": 1}])
def test_only_what_is_known_to_be_impossible_is_refused(asked):
    with pytest.raises(StudyError, match="no node can give that"):
        allocate(Resources(**asked), NodePool([HEAD], SHIPPED, autoscales=True))
    assert allocate(Resources(**asked), NodePool([HEAD], None, autoscales=True)).pending >= 128


def test_workers_whose_size_shows_only_once_they_run_are_not_judged():
    assert launchable_nodes({"max_workers": 2, "available_node_types": {"worker": {}}}) is None


def test_only_a_single_machine_has_a_limit_of_memory():
    node = Node(4, gigabytes=8)
    assert (
        allocate(Resources(), NodePool([node], [], autoscales=False)).gigabytes
        == 8 - DRIVER_GIGABYTES
    )
    assert allocate(Resources(), NodePool([node, node], [], autoscales=False)).gigabytes == math.inf


def test_a_study_waits_hours_for_its_first_worker_and_then_sees_its_gpu(monkeypatch):
    now, said = [1.0], []

    def pool(provided=0):
        joined = now[0] > 3 * 3600
        return NodePool([HEAD, Node(8, 1)], [], False) if joined else NodePool([HEAD], None, False)

    def sleep(_):
        now[0] += 3600

    monkeypatch.setattr(monitor, "time", SimpleNamespace(monotonic=lambda: now[0], sleep=sleep))
    monkeypatch.setattr(monitor, "running_nodes", lambda: pool().running)
    monkeypatch.setattr(NodePool, "current", pool)
    (watching := NodeMonitor(said.append, None)).wait_until_known(Work(1, 0, stacks=4))
    assert said[0] == "Waiting for a worker with 1 CPU"
    assert said[-2:] == [f"{said[0]} (2:00:00 so far)", "1 worker joined after 3:00:00"]
    assert allocate(Resources(), watching.pool).gpus == 1


def test_the_queue_plans_for_a_node_that_joins_later_and_outlasts_the_loss_of_all():
    node, listener = Node(4, gigabytes=8), SimpleNamespace(display=Display(), stage=None, cost=None)
    queue = StackQueue([], Resources(), listener, NodePool([node], [], autoscales=False))
    assert queue.resources.memory_gb < 8
    for running in ([node, node], [HEAD]):
        queue.follow(NodePool(running, [], autoscales=False))
        assert (queue.allocation.slots, queue.resources.memory_gb) == (8, Resources().memory_gb)


@pytest.mark.parametrize(("lacks_room", "idle"), [(True, set()), (False, {"7_1"})])
def test_a_worker_is_idle_only_if_no_stack_runs_on_it_or_waits(lacks_room, idle):
    workers = [Node(4, labels={JOB_LABEL: f"7_{i}"}, id=f"node {i}") for i in range(2)]
    work = Work(1, 0, 9, frozenset(["node 0"]), lacks_room)
    assert monitor._demand(work, workers) == Demand(3, {"7_0", "7_1"}, idle, is_training=True)


@pytest.mark.parametrize(("gpus", "slots", "parallel"), [(0, 16, 16), (1, 2, 2), (0.2, 10, 2)])
def test_stacks_are_split_to_fill_cores_and_whole_gpus_but_not_shares_of_one(gpus, slots, parallel):
    given = allocate(Resources(gpus=gpus), NodePool([Node(16, 2)], [], autoscales=False))
    assert (given.slots, given.parallel) == (slots, parallel)
