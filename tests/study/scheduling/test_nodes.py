"""What a study asks of a Ray. tests/end_to_end has real clusters."""

import math

import pytest
from ruamel.yaml import YAML

from study import StudyError
from study.scheduling import memory, nodes
from study.scheduling.nodes import Lookout, Node, Supply, allot, launchable
from study.settings.study_file.resources import Resources
from study.support.imports import ROOT

HEAD = Node(cpus=0)
SHIPPED = launchable(YAML(typ="safe").load(ROOT / "cluster.yaml"))


@pytest.mark.parametrize(
    ("asked", "slots", "gpus"),
    [({}, 8 * 16, 0), ({"cpus": 16}, 8, 0), ({"gpus": 1}, 2, 1), ({"gpus": 0.25}, 8, 0.25)],
)
def test_a_study_asks_the_empty_shipped_cluster_for_all_that_it_can_use(asked, slots, gpus):
    given = allot(Resources(**asked), Supply([HEAD], SHIPPED, grows=True))
    assert (given.slots, given.gpus) == (slots, gpus)
    assert given.pending >= slots


def test_a_gpu_worker_left_over_from_another_study_is_not_taken_by_default():
    running = [HEAD, *(node for node, _ in SHIPPED if node.gpus)]
    assert allot(Resources(), Supply(running, SHIPPED, grows=True)).gpus == 0
    assert allot(Resources(), Supply([Node(8, 1)], [], grows=False)).gpus == 1


@pytest.mark.parametrize("asked", [{"cpus": 17}, {"gpus": 2}, {"cpus": 9, "gpus": 1}])
def test_only_what_is_known_to_be_impossible_is_refused(asked):
    with pytest.raises(StudyError, match="no node can give that"):
        allot(Resources(**asked), Supply([HEAD], SHIPPED, grows=True))
    assert allot(Resources(**asked), Supply([HEAD], None, grows=True)).pending >= 128


def test_workers_whose_size_shows_only_once_they_run_are_not_judged():
    assert launchable({"max_workers": 2, "available_node_types": {"worker": {}}}) is None


def test_only_a_single_machine_has_a_limit_of_memory():
    node = Node(4, gigabytes=8)
    assert allot(Resources(), Supply([node], [], grows=False)).gigabytes == memory.room(8)
    assert allot(Resources(), Supply([node, node], [], grows=False)).gigabytes == math.inf


def test_memory_must_hold_the_largest_stacks_that_could_run_at_once():
    room = 3 + 2 + 2 * memory.WORKER_GIGABYTES
    assert memory.fits([1, 3, 1, 2], slots=2, gigabytes=room)
    assert not memory.fits([1, 3, 1, 2], slots=3, gigabytes=room)
    assert not memory.fits([3, 1, 2.1], slots=2, gigabytes=room)


@pytest.mark.parametrize("grows", [True, False])
def test_a_study_gives_up_waiting_only_where_no_autoscaler_works(monkeypatch, grows):
    now, said = [1.0], []
    monkeypatch.setattr(nodes, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(nodes, "_alive", lambda: [(HEAD, {})])
    monkeypatch.setattr(nodes, "_autoscaler_news", str)
    lookout = Lookout(allot(Resources(), Supply([HEAD], None, grows)), said.append)
    lookout.look()
    now[0] += 3600
    if grows:
        lookout.look()
        assert said[-1] == "Waiting for a worker with 1 CPU (1:00:00 so far)"
    else:
        with pytest.raises(StudyError, match="no node with 1 CPU"):
            lookout.look()
    assert said[0] == "Waiting for a worker with 1 CPU"
