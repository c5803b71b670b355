"""Whatever happens to a local study, each trial ends with one record and one MLflow run.

One study meets each fault in turn, so each fixture here builds on the one before it.
"""

import os
import shutil
import signal
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.end_to_end.harness import (
    WIDTHS,
    assert_whole,
    mlflow_runs,
    recorded,
    records,
    write_study,
)

# Runs a fault while the second record of a run is half written.
IN_A_WRITE = """
import errno, os, signal
real, records = os.replace, []
def replace(source, target):
    if "records" in str(target) and str(target).endswith(".json"):
        records.append(target)
        if len(records) > 1:
            os.truncate(source, 100)
            {}
    real(source, target)
os.replace = replace
"""


class Study:
    def __init__(self, sandbox, gate):
        self.sandbox, self.gate = sandbox, gate
        self.file = write_study(sandbox.path, grid=WIDTHS, seeds=2)
        self.folder = sandbox.path / "results" / "tiny"
        self.kept = {}  # the records, as the last run left them

    def run(self, *overrides, first=None):
        env = self.sandbox.at_startup(first) if first else self.gate.env
        return self.sandbox.cli("run", self.file, *overrides, env=env)

    def ended(self, run, code):
        output, before, self.kept = run.finish(code), self.kept, records(self.folder)
        return SimpleNamespace(output=output, before=before, after=dict(self.kept))

    def record_one_stack(self, run):
        self.gate.let_through(run)
        run.wait_until(lambda: recorded(self.folder) - self.kept.keys(), "a new record")

    def has_a_running_run(self):
        """It does without MLflow's client, which would race with the study to make the database."""
        if not (database := self.folder.with_name("mlflow.db")).exists():
            return False
        with closing(sqlite3.connect(database)) as connection:
            return connection.execute("SELECT 1 FROM runs WHERE status = 'RUNNING'").fetchall()

    def stopped_by(self, send, stop):
        with self.gate.closed():
            self.record_one_stack(run := self.run())
            run.wait_until(self.has_a_running_run, "a running MLflow run")
            send(run.process.pid, stop)
            ending = self.ended(run, 130)
        ending.statuses = {run.info.status for run in mlflow_runs(self.folder)}
        return ending


@pytest.fixture(scope="module")
def study(sandbox, gate):
    return Study(sandbox, gate)


@pytest.fixture(scope="module")
def killed(study):
    fault = "os.kill(os.getpid(), signal.SIGKILL)"
    return study.ended(study.run(first=IN_A_WRITE.format(fault)), -signal.SIGKILL)


@pytest.fixture(scope="module")
def full_disk(study, killed):
    fault = "raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))"
    return study.ended(study.run(first=IN_A_WRITE.format(fault)), 1)


@pytest.fixture(scope="module")
def ctrl_c(study, full_disk):
    return study.stopped_by(os.killpg, signal.SIGINT)


@pytest.fixture(scope="module")
def sigterm(study, ctrl_c):
    return study.stopped_by(os.kill, signal.SIGTERM)


@pytest.fixture(scope="module")
def grown(study, gate, sigterm):
    """All at once: a truncated record, one more seed, one more width, and a worker killed."""
    assert len(study.kept) < 20
    truncated = study.folder / "records" / f"{study.kept.popitem()[0]}.json"
    truncated.write_bytes(truncated.read_bytes()[:100])
    with gate.closed():
        run = study.run("seeds=3", f"learner.width={list(range(2, 13))}")
        study.record_one_stack(run)
        gate.held(run)[0].kill()
    ending = study.ended(run, 0)
    ending.truncated = truncated.name
    return ending


@pytest.mark.parametrize("fault", ["killed", "full_disk", "ctrl_c", "sigterm", "grown"])
def test_a_run_adds_records_and_changes_none(request, fault):
    ending = request.getfixturevalue(fault)
    assert ending.after.items() > ending.before.items()
    assert "Traceback" not in ending.output


def test_a_half_written_record_is_no_record(killed, full_disk):
    assert (len(killed.after), len(full_disk.after)) == (1, 2)


def test_a_full_disk_is_named(full_disk):
    assert "No space left" in full_disk.output


def test_a_stopped_study_says_how_to_resume(ctrl_c, sigterm):
    assert "the same command resumes" in ctrl_c.output
    assert "the same command resumes" in sigterm.output


def test_a_stopped_study_leaves_no_mlflow_run_running(ctrl_c, sigterm):
    assert "KILLED" in ctrl_c.statuses & sigterm.statuses
    assert "RUNNING" not in ctrl_c.statuses | sigterm.statuses


def test_a_grown_study_trains_only_what_is_missing(grown):
    kept = len(grown.before)
    assert f"Training {33 - kept} learners; the other {kept} have records" in grown.output


def test_a_truncated_record_is_named_and_set_aside(study, grown):
    assert f"{grown.truncated} is damaged" in grown.output
    assert len(list(study.folder.glob("damaged/*.json"))) == 1


def test_the_study_ends_whole_although_a_worker_was_killed(study, grown):
    assert "a worker was lost" in grown.output
    assert not list(study.folder.rglob("*.partial"))
    assert_whole(study.folder, 33)


def test_a_study_with_nothing_missing_needs_no_ray(study, grown, tmp_path):
    root = shutil.copytree(study.folder.parent, tmp_path / "results")
    study.run("--out", root, first="import sys; sys.modules['ray'] = None").finish()
    assert records(root / "tiny") == grown.after
    assert_whole(root / "tiny", 20)
