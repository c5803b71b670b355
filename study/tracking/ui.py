"""The MLflow UI over a results folder, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from study.support.errors import StudyError
from study.support.processes.scratch import scratch_folder, scratch_variables
from study.tracking.target import HOST, Target, sqlite_uri

STARTUP_SECONDS = 180


def runs_link(port: int, experiment_id: str) -> str:
    """Return the link to a study's runs. By itself, the UI opens on pages for language models."""
    return f"http://{HOST}:{port}/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def check_port(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError as error:
            raise StudyError(f"--port {port}: {error.strerror}; choose another") from None


@contextmanager
def mlflow_server(target: Target, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Start an MLflow server, yield its process once it answers, and then stop it."""
    command = [
        *(sys.executable, "-P", "-m", "mlflow", "server", "--host", HOST, "--port", str(port)),
        *("--backend-store-uri", sqlite_uri(target.database)),
        *("--artifacts-destination", str(target.artifacts.resolve())),
        *("--workers", "1"),  # with the next line, 2 processes instead of 16
    ]
    env = os.environ | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
    }
    with scratch_folder() as scratch, tempfile.TemporaryFile() as log:
        server = subprocess.Popen(
            command,
            cwd=scratch,
            env=env | scratch_variables(scratch),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            if not _wait_for_answer(server, port):
                log.seek(0)
                last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise StudyError(f"the MLflow server did not start: {last}")
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def _wait_for_answer(server: subprocess.Popen[bytes], port: int) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + STARTUP_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"http://{HOST}:{port}/health", timeout=5):
            return True
        time.sleep(0.3)
    return False
