"""cluster.yaml's cluster, scaled down, under Ray's real autoscaler on loopback."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FAKE_HEAD_NODE_TYPE,
)
from ray.autoscaler._private.util import prepare_config
from ruamel.yaml import YAML

from study.support.imports import ROOT
from tests.end_to_end.harness import (
    WIDTHS,
    assert_whole,
    free_port,
    nodes,
    recorded,
    records,
    write_study,
)
from tests.end_to_end.heads import NO_NODE_TYPES, head

STORE = {"object_store_memory": 10**8}


def scaled_down(gcs_port):
    """Each worker has one CPU, and there are at most two of a kind."""
    shipped = prepare_config(YAML(typ="safe").load(ROOT / "cluster.yaml"))
    kinds = shipped["available_node_types"]
    first = kinds.pop(shipped["head_node_type"])
    for kind in kinds.values():
        kind |= {"max_workers": 2, "resources": kind["resources"] | {"CPU": 1} | STORE}
    kinds[FAKE_HEAD_NODE_TYPE] = first | {"max_workers": 0}
    provider = {
        "type": "external",
        "module": "provider.Loopback",
        "gcs_address": f"127.0.0.1:{gcs_port}",
        "head_node_id": FAKE_HEAD_NODE_ID,
        "launch_multiple": True,
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    }
    return shipped | {
        "provider": provider,
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "file_mounts": {},
    }


@pytest.fixture(scope="module")
def cluster(sandbox, gate):
    gcs_port, file = free_port(), sandbox.path / "autoscaling.yaml"
    config = scaled_down(gcs_port)
    file.write_text(json.dumps(config))

    def start(scratch, port):
        options = {
            "num-cpus": config["available_node_types"][FAKE_HEAD_NODE_TYPE]["resources"]["CPU"],
            "num-gpus": 0,
            "port": gcs_port,
            "dashboard-port": port,
            "dashboard-agent-listen-port": 0,
            "ray-client-server-port": free_port(),
            "min-worker-port": 0,
            "max-worker-port": 0,
            "object-store-memory": STORE["object_store_memory"],
            "autoscaling-config": file,
        }
        flags = (f"--{name}={value}" for name, value in options.items())
        return [Path(sys.executable).with_name("ray"), "start", "--head", "--block", *flags]

    env = gate.env | {
        "PYTHONPATH": f"{gate.env['PYTHONPATH']}{os.pathsep}{Path(__file__).parent}",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
        "RAY_NODE_TYPE_NAME": FAKE_HEAD_NODE_TYPE,
    }
    with head(sandbox, start, "runtime started", env) as cluster:
        cluster.launcher_file.write_text(json.dumps(config))
        yield cluster


def worker_nodes(cluster):
    """The raylet of each, with its kind."""
    found = {}
    for process in cluster.ray.family():
        with suppress(psutil.Error):
            kind = process.environ().get("RAY_NODE_TYPE_NAME")
            if process.name() == "raylet" and kind != FAKE_HEAD_NODE_TYPE:
                found[process] = kind
    return found


def remove_every_worker(cluster):
    raylets = list(worker_nodes(cluster))
    for raylet in raylets:
        for process in (*raylet.children(recursive=True), raylet):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    return len(raylets)


def test_a_request_that_no_kind_of_worker_can_meet_is_refused(cluster):
    output = cluster.ask("submit", "smoke", "resources.cpus=2").finish(2)
    assert "no node can give that (at most 1 CPUs and 1 GPUs)" in output


@pytest.fixture(scope="module")
def grown(sandbox, cluster, gate):
    before = worker_nodes(cluster)
    with gate.closed():
        submit = cluster.ask("submit", write_study(sandbox.path, grid=WIDTHS, seeds=2))
        gate.held(submit, 2)
    output = submit.finish()
    return SimpleNamespace(before=before, after=worker_nodes(cluster), output=output)


def test_two_workers_start_from_none_and_no_gpu_is_rented(grown):
    assert not grown.before
    assert list(grown.after.values()) == ["cpu_worker", "cpu_worker"]


def test_the_study_says_that_it_waits_for_workers(grown):
    assert "Waiting for a worker with 1 CPU" in grown.output
    assert " joined after " in grown.output


@pytest.fixture(scope="module")
def fetched(sandbox, cluster, grown):
    """Through a proxy that does not answer, as one elsewhere could not reach a forwarded port."""
    proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}"}
    assert "20 new records" in cluster.ask("fetch", "tiny", env=proxy).finish()
    return sandbox.path / "results" / "tiny"


def test_fetch_brings_the_whole_study_which_both_workers_trained(fetched):
    assert_whole(fetched, 20)
    assert len(nodes(fetched)) == 2


def test_fetch_leaves_no_copy_of_the_results_in_the_heads_logs(cluster, fetched):
    logs = [path.read_text() for path in cluster.logs.glob("job-driver-*.log")]
    assert logs and not [log for log in logs if "@@ records/" in log]


@pytest.fixture(scope="module")
def bereft(sandbox, cluster, gate, grown):
    """As under KubeRay, the head does not know its kinds of worker. All are removed mid-study."""
    cluster.launcher_file.write_text(NO_NODE_TYPES)
    file = write_study(sandbox.path, "bereft", grid=WIDTHS, seeds=2, resources={"retries": 1})
    own_trials = "train.lr=0.005"  # It would copy those of the study before it.
    with gate.closed():
        submit, folder = cluster.ask("submit", file, own_trials), cluster.results / "bereft"
        gate.let_through(submit)
        submit.wait_until(lambda: recorded(folder), "a record")
        gate.held(submit, 2)
        removed, kept = remove_every_worker(cluster), records(folder)
    return SimpleNamespace(removed=removed, kept=kept, folder=folder, output=submit.finish())


def test_a_study_outlasts_the_loss_of_every_worker(bereft):
    assert bereft.removed == 2 and len(bereft.kept) < 20
    assert records(bereft.folder).items() >= bereft.kept.items()
    assert_whole(bereft.folder, 20)
    assert "a worker was lost" in bereft.output
