"""The workers of a local Ray, which are forks of one process unless that has failed."""

import json
import os
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.end_to_end.harness import numbers

NOTES_EACH_WORKER = """
import json, os, sys

forks = "study.scheduling.fork_server" in sys.orig_argv
if forks and "SERVER_FAILS" in os.environ:
    os._exit(1)
if forks or "default_worker.py" in " ".join(sys.orig_argv):
    import study.scheduling.worker as worker

    def noting(kind, *details, send=worker._send):
        with open(os.environ["NOTES"], "a") as notes:
            print(json.dumps([forks, os.getpid(), list(sys.modules)]), file=notes)
        send(kind, *details)

    worker._send = noting
"""
STARTS_ON_THE_SECOND_TRY = """
import json, os, psutil, ray
from ray._private.node import Node
from study.scheduling.runtime import connected

tries, start = [], Node.start_ray_processes

def fail_once(node):
    tries.append(node)
    start(node)
    if len(tries) == 1:
        raise Exception("The current node timed out during startup.")

Node.start_ray_processes = fail_once
with connected(None, user_code=False):
    niceness = ray.get(ray.remote(lambda: os.nice(0)).remote())
    servers = sum(child.name() == "gcs_server" for child in psutil.Process().children())
print(json.dumps({"tries": len(tries), "servers": servers, "niceness": niceness}))
"""
COMPILED_MODEL = """
import torch, torchmetrics
from pytorch_lightning.core import module

assert module.Metric is torchmetrics.Metric

class Net(torch.nn.Linear):
    def __init__(self, input_dim, output_dim):
        super().__init__(input_dim, output_dim)
        assert torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1)) == 2
"""


def watched(sandbox, name, *overrides, **env):
    notes = sandbox.path / f"{name}.notes"
    env |= sandbox.at_startup(NOTES_EACH_WORKER) | {"NOTES": str(notes)}
    small = ("teacher.family=rnn", "data.dim=2", "teacher.state_dim=2", "learner.capacity=2")
    sandbox.cli("run", "smoke", *small, *overrides, "--out", name, env=env).finish()
    forked, _, modules = zip(*map(json.loads, notes.open()), strict=True)
    table = numbers(sandbox.path / name / "smoke")
    return SimpleNamespace(forked=set(forked), modules=set().union(*modules), table=table)


@pytest.fixture(scope="module")
def usual(sandbox):
    return watched(sandbox, "usual")


def test_workers_are_forks(usual):
    assert usual.forked == {True}


def test_built_in_trials_import_nothing_large_that_they_do_not_use(usual):
    assert usual.table.searched.all()
    large = {"torch._dynamo", "sympy", "torchmetrics", "matplotlib", "scipy.linalg", "transformers"}
    assert not usual.modules & large


def test_without_the_fork_server_new_processes_give_the_same_numbers(sandbox, usual):
    run = watched(sandbox, "unforked", SERVER_FAILS="1")
    assert run.forked == {False}
    pd.testing.assert_frame_equal(run.table, usual.table, check_exact=True)


def test_a_users_model_has_the_whole_of_torch_and_lightning(sandbox):
    (sandbox.path / "net.py").write_text(COMPILED_MODEL)
    (file := sandbox.path / "own.yaml").write_text(
        "{teacher.family: ssm, learner.family: 'net.py:Net', seeds: 1, "
        "train: {recipe: quick, steps: 20}, eval: {length: 12, sequences: 64}}"
    )
    sandbox.cli("run", file).finish()
    assert numbers(sandbox.path / "results" / "own").verdict.tolist() == ["underfit"]


@pytest.fixture(scope="module")
def second_try(sandbox):
    return json.loads(sandbox.start([sys.executable, "-c", STARTS_ON_THE_SECOND_TRY]).finish())


def test_a_start_that_fails_leaves_no_server(second_try):
    assert second_try["tries"] == 2 and second_try["servers"] == 1


def test_workers_run_at_the_drivers_priority(second_try):
    assert second_try["niceness"] == os.nice(0)
