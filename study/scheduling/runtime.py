"""Starting a local Ray that contacts no one, or joining a cluster and bringing our code."""

import logging
import os
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants, utils
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError

from study.scheduling.preparation import LOOPBACK_ONLY, Preparation, prepare
from study.scheduling.raylet import JOB_VARIABLE, lean_raylet
from study.support import machine
from study.support.errors import StudyError
from study.support.imports import INTERNAL, ROOT
from study.support.privacy.secrets import one_line, redact
from study.support.processes.environment import environment, without_collection
from study.support.processes.scratch import scratch_folder

REQUEST_FILE = "request.json.gz"  # beside the code of a submitted job: what it is asked to do
OBJECT_STORE_BYTES = 200 * 2**20  # only records and small weights pass through it
CONNECT_SECONDS = 5
START_TRIES = 3  # Ray gives its processes a fixed time to start, which a busy machine can miss
LABEL = "capacity-study"  # of a node
LOCAL = "local"  # its value on the node of a Ray that we started
TOKEN_HELP = (
    "the cluster wants its token: run `ray get-auth-token` on the head, and set RAY_AUTH_TOKEN "
    "to it here"
)


@contextmanager
def connected(address: str | None, user_code: bool = True) -> Iterator[None]:
    """Join or start a Ray. One that the caller has started is used instead, and left running.

    `user_code` says whether its workers may have to run any.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        if address:
            folder = stack.enter_context(scratch_folder())
            stack.callback(_shut_down)
            _join(address, folder)
        else:
            prepared = stack.enter_context(closing(prepare(user_code)))
            stack.callback(_shut_down_local)
            stack.enter_context(environment(LOOPBACK_ONLY))
            stack.enter_context(patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False))
            _start_local(prepared)
            if any("GPU" in node["Resources"] for node in ray.nodes()):
                prepared.stop_forking()  # A fork cannot use CUDA if any import has touched it.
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


def _start_local(prepared: Preparation) -> None:
    options: dict[str, Any] = {
        "include_dashboard": False,
        "labels": {LABEL: LOCAL},
        "object_store_memory": OBJECT_STORE_BYTES,
        # Ray's own counts ignore affinity, nested cgroups and SLURM.
        "num_cpus": machine.cores(),
        "_memory": int(machine.gigabytes() * 1e9),
        "num_gpus": 0 if sys.platform == "darwin" else None,  # Ray would count Apple's.
        "_system_config": {
            # Ray would start a worker for each core in advance, and wait for them.
            "prestart_worker_first_driver": False,
            "enable_worker_prestart": False,
            # The raylet would wait a second for its own object store, which is ready at once.
            "raylet_client_connect_timeout_milliseconds": 20,
            "raylet_client_num_connect_attempts": 1000,
            # Only the dashboard reads these.
            "enable_metrics_collection": False,
            "task_events_report_interval_ms": 0,
        },
        # Ray opens its own folder to all users. Ours holds the copies of the user's files.
        "_temp_dir": str(prepared.folder / "ray"),
    }
    skip = Mock(return_value=None)
    with (
        environment(prepared.variables),
        # Only a cluster needs these services, and they would take seconds to start.
        patch.multiple(Node, start_monitor=skip, start_api_server=skip, start_log_monitor=skip),
        lean_raylet(prepared.launcher()),
        # Ray would import the dashboard's libraries, to learn whether it has them.
        patch.multiple(utils, get_dashboard_dependency_error=lambda: ImportError("not wanted")),
    ):
        for _ in range(START_TRIES):
            try:
                return _init(address="local", **options)
            except Exception as error:  # Ray raises no narrower kind.
                if "timed out during startup" not in str(error):
                    raise
                _shut_down()
    raise TimeoutError(f"Ray did not start in {START_TRIES} tries; the machine may be too busy")


def _shut_down() -> None:
    """Leave Ray. It would end the process if another thread freed an `ObjectRef` meanwhile."""
    with without_collection():  # Tune leaves some in cycles.
        ray.shutdown()


def _shut_down_local() -> None:
    """Kill Ray's processes, which would take a second to end tidily. Their files go anyway."""
    kill = Node.kill_all_processes
    with patch.object(Node, "kill_all_processes", lambda node, **_: kill(node, check_alive=False)):
        _shut_down()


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
    in_job = JOB_VARIABLE in os.environ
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
