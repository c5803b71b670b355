"""Local studies on machines that have less to give than Ray would count."""

import json
import os
import shutil
import sys
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from tests.end_to_end.gate import GATE_CODE
from tests.end_to_end.harness import assert_whole, command_line, write_study

pytestmark = pytest.mark.skipif(not shutil.which("taskset"), reason="taskset is not installed")
without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="torch can use a GPU")

COUNTED_GPU = {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}
NOTES_EACH_STACK = """
import json, os, sys, time

if "default_worker.py" in (command := " ".join(sys.orig_argv)) or "fork_server" in command:
    import study.scheduling.worker as worker

    def noting(kind, *details, send=worker._send):
        if kind in ("started", "finished"):
            note = [os.getpid(), time.time(), os.environ.get("CUDA_VISIBLE_DEVICES")]
            with open(os.environ["NOTES"], "a") as notes:
                print(json.dumps(note), file=notes)
        send(kind, *details)

    worker._send = noting
"""


def on_cores(count):
    if len(cores := sorted(os.sched_getaffinity(0))) < count:
        pytest.skip(f"this needs {count} cores")
    return ["taskset", "--cpu-list", ",".join(map(str, cores[:count]))]


def watched(sandbox, gate, name, prefix, env, at_once=1):
    """Runs a study of six stacks, and tells which workers trained them, and when."""
    file = write_study(sandbox.path, name, grid={"learner.width": [2, 3, 4, 5, 6, 7]}, seeds=1)
    notes = sandbox.path / f"{name}.notes"
    env = env | gate.env | sandbox.at_startup(GATE_CODE + NOTES_EACH_STACK) | {"NOTES": str(notes)}
    command = command_line("run", file, "train.steps=600", "--out", f"{name} root")
    with gate.closed():
        gate.held(run := sandbox.start([*prefix, *command], env), at_once)
    output = run.finish()
    assert_whole(sandbox.path / f"{name} root" / name, 6)
    workers, times, visible = zip(*sorted(map(json.loads, notes.open())), strict=True)
    spans = list(zip(times[::2], times[1::2], strict=True))
    assert len(spans) == 6
    overlap = any(a[0] < b[1] and b[0] < a[1] for a, b in combinations(spans, 2))
    return SimpleNamespace(
        output=output, workers=len(set(workers)), overlap=overlap, visible=set(visible)
    )


@pytest.fixture(scope="module")
def useless_gpu(sandbox, gate):
    return watched(sandbox, gate, "gpu", on_cores(2), COUNTED_GPU, at_once=2)


@without_gpu
def test_beside_a_gpu_that_torch_cannot_use_a_study_runs_on_all_cores(useless_gpu):
    assert useless_gpu.workers == 2 and useless_gpu.overlap
    assert "so the study runs on the CPUs" in useless_gpu.output


@without_gpu
def test_a_trial_that_was_granted_no_gpu_sees_none(useless_gpu):
    assert useless_gpu.visible == {""}


@without_gpu
def test_a_gpu_that_was_asked_for_and_does_not_work_is_an_error(sandbox):
    output = sandbox.cli("run", "smoke", "resources.gpus=1", env=COUNTED_GPU).finish(2)
    assert "error: resources.gpus: torch cannot use the GPU" in output


def test_on_one_core_one_worker_trains(sandbox, gate):
    run = watched(sandbox, gate, "pinned", on_cores(1), {})
    assert run.workers == 1 and not run.overlap


def test_stacks_that_would_not_fit_in_memory_together_take_turns(sandbox, gate):
    cramped = {"SLURM_MEM_PER_NODE": "1600"}
    assert not watched(sandbox, gate, "cramped", on_cores(2), cramped).overlap


def test_a_study_runs_under_uv_in_a_subfolder_of_a_project(sandbox):
    (project := sandbox.path / "project" / "subfolder").mkdir(parents=True)
    (project.parent / "pyproject.toml").write_text('[project]\nname = "mine"\nversion = "1"')
    uv = [Path(sys.executable).with_name("uv"), "run", "--directory", project, "--no-sync"]
    env = {"UV_PROJECT_ENVIRONMENT": sys.prefix, "UV_NO_CACHE": "1", "UV_OFFLINE": "1"}
    sandbox.start([*uv, *command_line("run", write_study(project, seeds=1))], env).finish()
    assert_whole(project / "results" / "tiny", 1)
