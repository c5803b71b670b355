"""What a study asks of a Ray. tests/end_to_end has real clusters."""

import math

import pytest
from ruamel.yaml import YAML

from study import StudyError
from study.scheduling import nodes
from study.scheduling.nodes import Node, NodeMonitor, NodePool, allocate, launchable_nodes
from study.scheduling.stacks import DRIVER_GIGABYTES
from study.settings.study_file.resources import Resources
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


@pytest.mark.parametrize("autoscales", [True, False])
def test_a_study_gives_up_waiting_only_where_no_autoscaler_works(monkeypatch, autoscales):
    now, said = [1.0], []
    monkeypatch.setattr(nodes, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(nodes, "_running_nodes", lambda: [HEAD])
    monkeypatch.setattr(nodes, "_autoscaler_status", str)
    monitor = NodeMonitor(allocate(Resources(), NodePool([HEAD], None, autoscales)), said.append)
    monitor.poll()
    now[0] += 3600
    if autoscales:
        monitor.poll()
        assert said[-1] == "Waiting for a worker with 1 CPU (1:00:00 so far)"
    else:
        with pytest.raises(StudyError, match="no node with 1 CPU"):
            monitor.poll()
    assert said[0] == "Waiting for a worker with 1 CPU"


@pytest.mark.parametrize(("gpus", "slots", "parallel"), [(0, 16, 16), (1, 2, 2), (0.2, 10, 2)])
def test_stacks_are_split_to_fill_cores_and_whole_gpus_but_not_shares_of_one(gpus, slots, parallel):
    given = allocate(Resources(gpus=gpus), NodePool([Node(16, 2)], [], autoscales=False))
    assert (given.slots, given.parallel) == (slots, parallel)
