"""Starting a local Ray that contacts no one, or joining a cluster and bringing our code."""

import logging
import os
import secrets
import shutil
import signal
import site
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants, utils
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError

from study.support import machine
from study.support.errors import StudyError
from study.support.imports import INTERNAL, ROOT
from study.support.privacy.secrets import one_line, redact
from study.support.processes.environment import environment
from study.support.processes.scratch import scratch_folder, scratch_variables

REQUEST_FILE = "request.json.gz"  # beside the code of a submitted job: what it is asked to do
OBJECT_STORE_BYTES = 200 * 2**20  # only records and small weights pass through it
CONNECT_SECONDS = 5
START_TRIES = 3  # Ray gives its agent a fixed 15 s to start, which a busy machine can miss
LAUNCHER_FILE = "ray_bootstrap_config.yaml"  # in the head's home folder
USERS_HOME = "CAPACITY_STUDY_HOME"  # A local Ray runs with a home folder of its own.
LABEL = "capacity-study"  # of a node
LOCAL = "local"  # its value on the node of a Ray that we started
TOKEN_HELP = (
    "the cluster wants its token: run `ray get-auth-token` on the head, and set RAY_AUTH_TOKEN "
    "to it here"
)


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Join or start a Ray. One that the caller has started is used instead, and left running."""
    if ray.is_initialized():
        yield
        return
    with scratch_folder() as folder, ExitStack() as stack:
        stack.callback(ray.shutdown)
        if address:
            _join(address, folder)
        else:
            # Ray would use the machine's outward address. It reads this switch on import.
            stack.enter_context(environment({ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}))
            stack.enter_context(patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False))
            _start_local(folder)
            # To set a worker's variables, Ray starts Python twice. Local workers inherit ours.
            stack.enter_context(patch("ray.tune.execution.class_cache.DEFAULT_ENV_VARS", {}))
            stack.enter_context(patch("ray.tune.execution.class_cache.ENV_VARS_TO_PROPAGATE", ()))
        yield


def _init(**options: Any) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    AuthenticationTokenLoader.instance().reset_cache()  # An earlier Ray had another token.
    try:
        # Under `uv run`, Ray would upload the current folder and start each worker through uv.
        with patch.multiple(ray_constants, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False):
            ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)  # Ray replaces it


def _start_local(folder: Path) -> None:
    # Ray's head asks cloud metadata addresses who hosts it, unless HOME holds this file.
    (folder / LAUNCHER_FILE).write_text("provider: {type: local}\n")
    inherited = {
        "HOME": str(folder),
        USERS_HOME: str(Path.home()),
        **scratch_variables(folder),
        # These two would otherwise move with HOME.
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)])),
        # Tune runs each trial on a new thread, whose arena would keep its freed memory.
        "MALLOC_ARENA_MAX": "1",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # this Ray's own, never written to disk
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",
    }
    options: dict[str, Any] = {
        "include_dashboard": False,
        "labels": {LABEL: LOCAL},
        "object_store_memory": OBJECT_STORE_BYTES,
        # Ray's own counts ignore affinity, nested cgroups and SLURM.
        "num_cpus": machine.cores(),
        "_memory": int(machine.gigabytes() * 1e9),
        "num_gpus": 0 if sys.platform == "darwin" else None,  # Ray would count Apple's.
        # Ray would start a worker for each core in advance, and wait for them.
        "_system_config": {"prestart_worker_first_driver": False, "enable_worker_prestart": False},
        # Ray opens its own folder to all users. Ours holds the copies of the user's files.
        "_temp_dir": str(folder / "ray"),
    }
    skip = Mock(return_value=None)
    with (
        environment(inherited),
        # Only a cluster needs these services, and they would take seconds to start.
        patch.multiple(Node, start_monitor=skip, start_api_server=skip, start_log_monitor=skip),
        # Without the dashboard's libraries, the agent that every node must have runs no services.
        patch.multiple(utils, get_dashboard_dependency_error=lambda: ImportError("not wanted")),
    ):
        for _ in range(START_TRIES):
            try:
                return _init(address="local", **options)
            except Exception as error:  # Ray raises no narrower kind.
                if "timed out during startup" not in str(error):
                    raise
                ray.shutdown()
    raise TimeoutError(f"Ray did not start in {START_TRIES} tries; the machine may be too busy")


def check_address(address: str) -> None:
    if address.startswith(("http", "ray:")):
        raise StudyError(
            f"--address {redact(address)}: `run` joins from a cluster's own machine, as auto or "
            "HOST:6379; from elsewhere use `submit --address http://HOST:8265`"
        )
    if address != "auto":
        check_reachable(address)


def _join(address: str, folder: Path) -> None:
    copy_code(folder / "code")
    # A job has brought the code with it, and may not name a second folder.
    in_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
    brought = in_job and ((ROOT / REQUEST_FILE).exists() or ROOT.samefile(Path.cwd()))
    try:
        _init(address=address, runtime_env={} if brought else {"working_dir": str(folder / "code")})
    except AuthenticationError:
        raise StudyError(f"--address {redact(address)}: {TOKEN_HELP}") from None
    except (ConnectionError, RuntimeError, ValueError) as error:
        advice = "cannot join; check that `ray status` works on this machine"
        if "ersion mismatch" in str(error):
            advice = "install the cluster's versions of Ray and Python here"
        raise StudyError(f"--address {redact(address)}: {advice}. {one_line(error)}") from None


def make_job_folder_private() -> None:
    """Hide a job's folder, which holds the user's files. Ray unpacks it for all to read."""
    if (ROOT / REQUEST_FILE).exists():
        ROOT.chmod(0o700)


def copy_code(target: Path) -> None:
    """Copy our packages as they run here, so that a cluster computes what this machine would."""
    for package in ("study", *INTERNAL):
        shutil.copytree(ROOT / package, target / package, ignore=shutil.ignore_patterns("*.pyc"))


def check_reachable(address: str) -> None:
    """Raise unless the address accepts a connection. Ray itself would retry for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        if not parts.hostname or not port:
            raise ValueError("expected a host and a port")
        socket.create_connection((parts.hostname, port), CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise StudyError(
            f"--address {redact(address)}: no cluster answers ({error}); check that it is up, "
            "and that its port is open or forwarded to this machine"
        ) from None
