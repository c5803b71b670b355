"""What `submit --slurm` does short of a cluster. tests/end_to_end has the real one."""

import math
import os
import shlex
import subprocess

import pytest
from typer.testing import CliRunner

from study import StudyError
from study.cli.commands import app
from study.cluster.slurm import worker
from study.cluster.slurm.client import Job, SlurmError, patiently
from study.cluster.slurm.options import SbatchOptions, job_options
from study.cluster.slurm.submission import Submission
from study.preflight.costs import Costs
from study.settings.study_file.study import read_study
from study.support import machine
from study.support.display import Display

ECHO = 'sbatch() { printf "%s\\n" "$@" END; cat >/dev/null; }\n'  # in place of the real one


def invoke(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def options(tmp_path, *arguments):
    """The arguments that a shell would give `sbatch` for each job that `--dry-run` prints."""
    printed = invoke("submit", "smoke", "--slurm", "--dry-run", "--out", str(tmp_path), *arguments)
    shell = subprocess.run(
        ["sh"], input=ECHO + printed, cwd=tmp_path, capture_output=True, text=True
    )
    assert not list(tmp_path.iterdir())
    return [job.splitlines() for job in shell.stdout.split("END\n")[:2]]


def test_sizes_go_to_the_workers_and_the_sites_options_to_both(tmp_path):
    given = "-A lab -c8 --mem 32G --gres=gpu:a100:2 --exclusive --time=4:00:00 -N 1"
    driver, workers = options(tmp_path, "--sbatch", given, "--workers=3", "--driver-sbatch=-p cpu")
    assert workers[: len(given.split())] == given.split() and "--array=0-2" in workers
    assert " ".join(driver).startswith(
        "--requeue --cpus-per-task=1 --mem=2000M -A lab --time=4:00:00 -N 1 -p cpu --nodes=1"
    )


def test_by_default_a_worker_has_room_for_one_stack_or_for_those_of_one_gpu(tmp_path):
    assert options(tmp_path, "resources.cpus=2")[1][0] == "--cpus-per-task=2"
    driver, workers = options(tmp_path, "resources.gpus=0.25")
    assert {"--cpus-per-task=4", "--gres=gpu:1"} < set(workers) and "--gres=gpu:1" not in driver


def test_another_generic_resource_does_not_displace_the_gpu(tmp_path):
    workers = options(tmp_path, "resources.gpus=1", "--sbatch=--gres=scratch:10")[1]
    assert [x for x in workers if x.startswith("--gres")][-1] == "--gres=scratch:10,gpu:1"


def test_options_on_when_to_start_serve_only_the_first_driver():
    given = SbatchOptions("--begin now+1hour -H -d afterok:7 --mail-type=END -t 5", "--sbatch")
    costs = Costs(study := read_study("smoke"), None, Display())
    first, later, worker = job_options(study, costs, given, SbatchOptions("", ""))
    assert (first[2:], later[2:], worker[2:]) == (given.words, given.words[-3:], ["-t", "5"])


def test_a_larger_learner_asks_for_more_memory(tmp_path):
    small, large = (options(tmp_path, f"train.batch_size={n}")[1][1] for n in (16, 200_000))
    assert int(small[14:-1]) + 500 < int(large[14:-1])


def test_the_users_text_stays_text(tmp_path):
    comment = "--comment=$(touch a) `touch b`; 'c' \"d\""
    for job in options(tmp_path, "--sbatch", shlex.quote(comment), "name=$(touch e)"):
        assert comment in job


def test_a_script_runs_in_its_own_folder_whatever_that_is_called(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.executable", "pwd")
    root = tmp_path / "$(touch a) `touch b`; 'c' \"d\" {e}"
    (submission := Submission("x", root, "0", None, 1, 1, 1, False)).create()
    script = submission.script("driver").partition(" -m ")[0]
    done = subprocess.run(["sh"], input=script, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == f"{submission.code}\n" and list(tmp_path.iterdir()) == [root]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("--comment='open", "no closing quotation"),
        ("partition=gpu", "'partition=gpu' is no option"),
        ("--time=1 job.sh", "'job.sh' is no option"),
        ("--nodes=4", "Use --workers"),
        ("-o out.log", "-o cannot be given"),
        ("--job=mine", "--job-name cannot be given"),
    ],
)
def test_options_that_cannot_work_are_refused(text, words):
    with pytest.raises(StudyError, match=f"--sbatch: .*{words}"):
        SbatchOptions(text, "--sbatch")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("submit smoke --slurm", "this machine has no `sbatch`"),
        ("status --slurm", "this machine has no `scontrol`"),
        ("submit smoke", "say which cluster"),
        ("stop smoke --slurm --address http://head:8265", "takes no --address"),
        ("submit smoke --workers 2 --address http://head:8265", "--workers needs --slurm$"),
        ("submit smoke --out x --address http://head:8265", "--out needs --slurm; .* --head-out"),
        ("submit smoke resources.cpus=2 --slurm --dry-run --sbatch=-c1", "a stack needs"),
        ("submit smoke --slurm --dry-run --out a:b", "may not hold ':'"),
    ],
)
def test_a_command_that_cannot_work_is_refused(tmp_path, monkeypatch, arguments, words):
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StudyError, match=words):
        invoke(*arguments.split())
    assert not list(tmp_path.iterdir())


def test_squeues_times_and_reasons_are_read():
    job = Job.parse("7_2 |PENDING |ReqNodeNotAvail, a|b |1-02:03:04 |UNLIMITED |N/A |1 |x.worker |")
    assert job == ("7_2", "PENDING", "ReqNodeNotAvail, a|b", 93784, math.inf, False, 1, "x.worker")


def test_a_dropped_request_is_repeated_until_patience_ends():
    answers = ["answer", None, None]

    def ask():
        if not (answers and (answer := answers.pop())):
            raise SlurmError("Socket timed out")
        return answer

    assert patiently(ask, 1.0) == "answer"
    with pytest.raises(SlurmError, match="Socket timed out"):
        patiently(ask, 0.01)


@pytest.mark.parametrize(("gigabytes", "cores"), [(64, 8), (7, 3), (1, 1)])
def test_a_worker_runs_no_more_stacks_than_its_memory_holds(monkeypatch, gigabytes, cores):
    monkeypatch.setattr(machine, "cores", lambda: 8)
    monkeypatch.setattr(machine, "gigabytes", lambda: gigabytes)
    assert worker.usable_cores(Submission("x", None, "0", None, 1, 1, 2.0, False)) == cores


def test_gpus_in_view_are_not_the_jobs_unless_slurm_has_granted_them(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.delenv("SLURM_JOB_GPUS", raising=False)
    assert worker.granted_gpus() == 0
    monkeypatch.setenv("SLURM_JOB_GPUS", "4,5")
    assert worker.granted_gpus() == 2
