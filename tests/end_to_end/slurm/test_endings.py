"""Studies on a real SLURM whose jobs are cancelled, preempted, killed or out of time."""

import re
import time
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.end_to_end.gate import GATE_CODE, Gate
from tests.end_to_end.harness import assert_whole, has_ended, numbers, recorded, records, wait_for
from tests.end_to_end.slurm.cluster import CORES

SHORT_IDLE = """
if sys.orig_argv[-1] == "driver":
    from pathlib import Path
    file = Path("study/cluster/slurm/worker_jobs.py")  # in the job's own copy
    file.write_text(file.read_text().replace("IDLE_SECONDS = 30", "IDLE_SECONDS = 1"))
"""


def submit(cluster, file, name, options, env, *overrides, workers=1):
    arguments = f"name={name}", "--out", name, f"--workers={workers}", f"--sbatch={options}"
    return cluster.cli("submit", file, *overrides, *arguments, env=env)


def after_limit(output):
    return output.partition("nears its time limit")[2]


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
            gate.let_through(limited)
            limited.wait_until(lambda: len(recorded(folder)) == 2, "two records")
            kept = records(folder)
            stuck_env = stuck_gate.env | {"GATE_IGNORES_NOTICE": "1"}
            stuck = submit(cluster, file, "stuck", "--time=1", stuck_env)
            other = cluster.occupy_gpu(cluster.nodes[0])
            waiting = submit(cluster, file, "waiting", "--time=1 -w one --gres=gpu:2", {})
            waiting.wait_until(lambda: "1 worker in its queue" in waiting.output, "a queued worker")
            queued = cluster.queue("waiting.worker")
            request.getfixturevalue("local")  # There is nothing else to do meanwhile.
            limited.wait_until(lambda: "goes on in job" in limited.output, "its time limit")
        waiting.wait_until(lambda: "goes on in job" in waiting.output, "its time limit")
        waiting.wait_until(lambda: "in its queue" in after_limit(waiting.output), "its next driver")
        still_queued = cluster.queue("waiting.worker")
        cluster.login.run("scancel", other)
        stuck.finish(1)
    seen = SimpleNamespace(
        limited=SimpleNamespace(output=limited.finish(), folder=folder, kept=kept),
        stuck=stuck.output,
        waiting=SimpleNamespace(output=waiting.finish(), queued=queued, still_queued=still_queued),
    )
    cluster.assert_idle()
    return seen


def test_at_its_time_limit_a_study_goes_on_from_its_checkpoints(timed, local):
    later = after_limit(timed.limited.output)
    assert re.search(r"Training 4 learners \([24] from a checkpoint\)", later)
    assert_unbroken(timed.limited, local)


def test_a_study_gives_up_after_a_whole_job_without_progress(timed):
    assert "error: the study gives up, as a whole job made no progress" in timed.stuck
    assert timed.stuck.count("The driver runs") == 1


def test_a_queued_worker_keeps_its_place_beyond_the_drivers_time_limit(timed):
    assert timed.waiting.queued == timed.waiting.still_queued
    assert (
        "in its queue (Resources)" in timed.waiting.output
        and "\nOf 6 learners" in timed.waiting.output
    )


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
        others = [cluster.occupy_gpu(cluster.nodes[0]) for _ in range(2)]
        run = submit(
            cluster, file, "elastic", "-w one --gres=gpu:1", env, "resources.gpus=0", workers=2
        )
        run.wait_until(lambda: "2 workers in its queue" in run.output, "two queued workers")
        for count, other in enumerate(others, 1):
            cluster.login.run("scancel", other)
            gate.held(run, count)
        gate.let_through(run)  # Its worker takes the last of the three stacks.
        run.wait_until(lambda: recorded(sandbox.path / "elastic" / "elastic"), "a record")
        gate.held(run, 2)
        gate.let_through(run)
        run.wait_until(lambda: len(cluster.queue("elastic.worker")) == 1, "one worker to go")
    assert "lost" not in run.finish()
    assert_whole(sandbox.path / "elastic" / "elastic", 6)
    cluster.assert_idle()


def test_a_study_outlasts_a_partition_that_refuses_jobs_for_a_while(sandbox, cluster, file):
    run = submit(cluster, file, "patient", "", {}, workers=2)
    run.wait_until(lambda: cluster.queue("patient.driver", "RUNNING"), "its driver")
    cluster.login.run("scontrol", "update", "partition=main", "state=drain")
    try:
        run.wait_until(lambda: "asks again later. SLURM says" in run.output, "a refusal")
        time.sleep(8)  # for four refusals in all
    finally:
        cluster.login.run("scontrol", "update", "partition=main", "state=up")
    run.finish()
    assert_whole(sandbox.path / "patient" / "patient", 6)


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
