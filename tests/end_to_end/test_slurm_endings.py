"""Studies on a real SLURM whose jobs are cancelled, preempted, killed or out of time."""

import re
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.end_to_end.gate import GATE_CODE, Gate
from tests.end_to_end.harness import (
    assert_whole,
    has_ended,
    numbers,
    recorded,
    records,
    wait_for,
    write_study,
)
from tests.end_to_end.slurm import CORES, slurm

SHORT_IDLE = """
if sys.orig_argv[-1] == "driver":
    from pathlib import Path
    file = Path("study/cluster/slurm/worker_jobs.py")  # in the job's own copy
    file.write_text(file.read_text().replace("IDLE_SECONDS = 30", "IDLE_SECONDS = 1"))
"""


@pytest.fixture(scope="module")
def cluster(sandbox):
    with slurm(sandbox) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def file(sandbox):
    return write_study(sandbox.path, grid={"learner.width": [2, 3, 4]}, seeds=2)


@pytest.fixture(scope="module")
def local(sandbox, cluster, file):
    sandbox.cli("run", file, "--out", "local").finish()
    return numbers(sandbox.path / "local" / "tiny")


def submit(cluster, file, name, options, env, workers=1):
    arguments = f"name={name}", "--out", name, f"--workers={workers}", f"--sbatch={options}"
    return cluster.cli("submit", file, *arguments, env=env)


def assert_unbroken(seen, local):
    """No record is lost or repeated, and each has the numbers of an unbroken run."""
    assert seen.kept and records(seen.folder).items() >= seen.kept.items()
    assert_whole(seen.folder, 6)
    pd.testing.assert_frame_equal(numbers(seen.folder), local, check_exact=True)


@pytest.fixture(scope="module")
def timed(request, sandbox, cluster, gate, file):
    """Three studies with SLURM's shortest time limit, which run side by side to save time.

    One is held in mid-training, one cannot even save, and one has a worker that stays queued.
    """
    folder, stuck_gate = sandbox.path / "limited" / "limited", Gate(sandbox.path / "stuck gate")
    with stuck_gate.closed():
        with gate.closed():
            limited = submit(cluster, file, "limited", "--time=1", gate.env)
            stuck_env = stuck_gate.env | {"GATE_IGNORES_NOTICE": "1"}
            stuck = submit(cluster, file, "stuck", "--time=1", stuck_env)
            options = "--workers=1", "--sbatch=--time=1 --hold"
            waiting = cluster.cli("submit", file, "name=waiting", "--out", "waiting", *options)
            cluster.release(waiting, "waiting.driver")
            gate.let_through(limited)
            limited.wait_until(lambda: len(recorded(folder)) == 2, "two records")
            kept = records(folder)
            waiting.wait_until(lambda: "1 worker in its queue" in waiting.output, "a queued worker")
            queued = cluster.queue("waiting.worker")
            request.getfixturevalue("local")  # There is nothing else to do meanwhile.
            limited.wait_until(lambda: "goes on in job" in limited.output, "its time limit")
        waiting.wait_until(lambda: "goes on in job" in waiting.output, "its time limit")
        cluster.release(waiting, "waiting.driver")
        waiting.wait_until(lambda: waiting.output.count("in its queue") > 1, "its next driver")
        still_queued = cluster.queue("waiting.worker")
        cluster.release(waiting, "waiting.worker")
        stuck.finish(1)
    seen = SimpleNamespace(
        limited=SimpleNamespace(output=limited.finish(), folder=folder, kept=kept),
        stuck=stuck.output,
        waiting=SimpleNamespace(output=waiting.finish(), queued=queued, still_queued=still_queued),
    )
    cluster.assert_idle()
    return seen


def test_at_its_time_limit_a_study_goes_on_from_its_checkpoints(timed, local):
    later = timed.limited.output.partition("has reached its time limit")[2]
    assert re.search(r"Training 4 learners \([24] from a checkpoint\)", later)
    assert_unbroken(timed.limited, local)


def test_a_study_gives_up_after_a_whole_job_without_progress(timed):
    assert "error: the study gives up, as a whole job made no progress" in timed.stuck
    assert timed.stuck.count("The driver runs") == 1


def test_a_queued_worker_keeps_its_place_beyond_the_drivers_time_limit(timed):
    assert timed.waiting.queued == timed.waiting.still_queued
    assert "(JobHeldUser)" in timed.waiting.output and "\nOf 6 learners" in timed.waiting.output


@pytest.fixture(scope="module")
def disturbed(sandbox, cluster, gate, file):
    """A study whose worker is cancelled, whose next is killed, and whose driver is preempted."""
    folder, (one, two) = sandbox.path / "disturbed" / "disturbed", cluster.nodes
    arguments = "name=disturbed", "--out", "disturbed", "--sbatch=-w two", "--driver-sbatch=-w one"
    with gate.closed():
        run = cluster.cli("submit", file, *arguments, "--workers=1", env=gate.env)
        gate.let_through(run)
        run.wait_until(lambda: len(recorded(folder)) == 2, "two records")
        (cancelled,), kept = gate.held(run), records(folder)
        cluster.login.run("scancel", *cluster.queue("disturbed.worker"))
        run.wait_until(lambda: has_ended(cancelled), "its worker to end")
        assert list(folder.glob("checkpoints/*.checkpoint"))
        (worker,) = gate.held(run)
        after_cancelling = run.output
        for process in two.processes():
            if process.pid != two.daemon and "slurmstepd" not in process.name():
                process.kill()
        (gate.folder / str(worker.pid)).unlink()
        gate.held(run)
        cluster.login.run("sbatch", "-p", "urgent", "-w", one.name, "-c", CORES, "--wrap=true")
        run.wait_until(lambda: "goes on in job" in run.output, "its preemption")
    output = run.finish()
    cluster.assert_idle()
    return SimpleNamespace(output=output, folder=folder, kept=kept, earlier=after_cancelling)


def test_a_cancelled_worker_saves_and_is_replaced(disturbed, local):
    assert "lost" not in disturbed.earlier
    assert_unbroken(disturbed, local)


def test_a_lost_node_is_named_in_one_line(disturbed):
    (line,) = re.findall(r"(?im)^.*(?:warning|raylet|traceback|dead).*", disturbed.output)
    assert line.startswith("warning: a worker was lost on the node two (")


def test_a_preempted_driver_saves_and_queues_another(disturbed):
    assert "from a checkpoint" in disturbed.output.partition("is preempted")[2]


def test_later_workers_are_taken_in_and_idle_ones_given_back(sandbox, cluster, gate, file):
    env = gate.env | sandbox.at_startup(GATE_CODE + SHORT_IDLE)
    with gate.closed():
        run = submit(cluster, file, "elastic", "--hold", env, workers=2)
        cluster.release(run, "elastic.driver")
        for count in (1, 2):
            cluster.release(run, "elastic.worker")
            gate.held(run, count)
        gate.let_through(run)  # Its worker takes the last of the three stacks.
        run.wait_until(lambda: recorded(sandbox.path / "elastic" / "elastic"), "a record")
        gate.held(run, 2)
        gate.let_through(run)
        run.wait_until(lambda: len(cluster.queue("elastic.worker")) == 1, "one worker to go")
    assert "lost" not in run.finish()
    assert_whole(sandbox.path / "elastic" / "elastic", 6)
    cluster.assert_idle()


def test_a_job_gets_its_own_gpu_and_a_killed_driver_leaves_no_job(sandbox, cluster, gate, file):
    with gate.closed():
        run = submit(cluster, file, "killed", "--gres=gpu:1", gate.env)
        gate.held(run)
        (driver,), (worker,) = (cluster.queue(f"killed.{role}") for role in ("driver", "worker"))
        asked = [cluster.login.run("squeue", "-h", "-o%b", "-j", job) for job in (driver, worker)]
        assert ["gpu" in text for text in asked] == [False, True]
        (log,) = sandbox.path.glob("killed/.slurm/*/worker-*.log")
        assert "Joined with 1 core and 1 GPU" in log.read_text()
        cluster.login.run("scancel", "--batch", "--signal=KILL", driver)
        assert "the driver's job ended without a result" in run.finish(1)
    cluster.assert_idle()
    wait_for(lambda: not list(sandbox.path.glob("killed/.slurm/*/code")), "its files to go")
