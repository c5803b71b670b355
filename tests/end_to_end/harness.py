"""Running the real command line, and checking what it leaves behind."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import suppress

import pandas as pd
import psutil
from mlflow import MlflowClient

from study.support.imports import ROOT
from study.tracking.target import sqlite_uri

PATIENCE = 300  # seconds
TINY = {
    "teacher": {"family": "ssm", "state_dim": 3, "width": 3},
    "data": {"dim": 3, "train_length": 3},
    "train": {"recipe": "quick", "steps": 40, "batch_size": 16, "optimizer": "adamw"},
    "eval": {"length": 8, "sequences": 64},
}
TIMINGS = ["train_seconds", "test_seconds", "worst_fit_seconds"]
WIDTHS = {"learner.width": [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}


def write_study(folder, name="tiny", **sections):
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps(TINY | sections))
    return path


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.02)
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _heed_signals():
    """A shell's background job ignores Ctrl-C, and nohup a hang-up. Both would pass that on."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Program:
    """A process, and everything that it starts, known by a mark in their environment."""

    def __init__(self, command, cwd, env=None):
        self.mark = uuid.uuid4().hex
        self.log = cwd / f"{self.mark}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=cwd,
                env={"STARTED_BY_TEST": self.mark} | os.environ | {"COLUMNS": "200"} | (env or {}),
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=_heed_signals,
            )

    @property
    def output(self):
        return self.log.read_text()

    def family(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("STARTED_BY_TEST") == self.mark:
                    found.append(process)
        return found

    def wait_until(self, condition, what):
        def checked():
            running = self.process.poll() is None
            found = condition()
            assert found or running, f"it ended before {what}:\n{self.output}"
            return found

        return wait_for(checked, what)

    def workers(self):
        """The processes that train."""
        found = []
        for process in self.family():
            with suppress(psutil.Error):
                if "".join(process.cmdline()).startswith("ray::ImplicitFunc"):
                    found.append(process)
        return found

    def finish(self, code=0):
        """Also checks that it leaves no process behind."""
        assert self.process.wait(PATIENCE) == code, self.output
        wait_for(lambda: not self.family(), "its processes to end")
        return self.output

    def kill(self):
        for process in self.family():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()


def command_line(*arguments):
    return [sys.executable, ROOT / "run_study.py", *arguments]


class Sandbox:
    """A folder, and the programs that were started in it."""

    def __init__(self, path):
        self.path, self.started = path, []

    def start(self, command, env=None):
        self.started.append(Program(command, self.path, env))
        return self.started[-1]

    def cli(self, *arguments, env=None):
        return self.start(command_line(*arguments), env)

    def at_startup(self, code):
        """An environment in which every Python process runs `code` first."""
        (self.path / "sitecustomize.py").write_text(code)
        return {"PYTHONPATH": str(self.path), "PYTHONDONTWRITEBYTECODE": "1"}


def recorded(folder):
    """The ids that have a record. It opens no file, since a live run may set one aside."""
    return {path.stem for path in folder.glob("records/*.json")}


def records(folder):
    """Each record's bytes, which hold its timings: a trial trained again would change them."""
    return {path.stem: path.read_bytes() for path in folder.glob("records/*.json")}


def nodes(folder):
    """Those that trained the folder's learners."""
    return {json.loads(record)["host"]["node"] for record in records(folder).values()}


def numbers(folder):
    table = pd.read_csv(folder / "results.csv", dtype={"id": str})
    return table.drop(columns=TIMINGS).set_index("id")


def mlflow_runs(folder, tracking_uri=None):
    client = MlflowClient(tracking_uri or sqlite_uri(folder.parent / "mlflow.db"))
    return client.search_runs([client.get_experiment_by_name(folder.name).experiment_id])


def assert_whole(folder, count, tracking_uri=None):
    """Every trial has one row, one record and one finished run, and there is one summary."""
    ids = Counter(numbers(folder).index)
    assert len(ids) == ids.total() == count
    assert records(folder).keys() >= ids.keys()
    runs = mlflow_runs(folder, tracking_uri)
    assert Counter(run.data.tags.get("trial_id") for run in runs) == ids + Counter([None])
    assert {run.info.status for run in runs} == {"FINISHED"}
