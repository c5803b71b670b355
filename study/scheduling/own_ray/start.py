"""Starting Ray's processes with no service that a study does not need, and ending them."""

import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar
from unittest.mock import Mock, patch

import ray
from ray._private import ray_constants, utils
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from study.scheduling.own_ray import departure
from study.scheduling.own_ray.preparation import LOOPBACK_ONLY, TOKEN, Preparation, prepare
from study.scheduling.own_ray.raylet import lean_raylet
from study.support import machine
from study.support.processes.environment import environment, without_collection

Started = TypeVar("Started")

OBJECT_STORE_BYTES = 200 * 2**20  # only records and small weights pass through it
START_TRIES = 3  # Ray gives its processes a fixed time to start, which a busy machine can miss
LABEL = "capacity-study"  # of a node
LOCAL = "local"  # its value on the head of a Ray that we started
JOB_LABEL = "capacity-study-job"  # of a worker node: the id of the job that it runs in
_CONFIG = {
    # Ray would start a worker for each core in advance, and wait for them.
    "prestart_worker_first_driver": False,
    "enable_worker_prestart": False,
    # The raylet would wait a second for its own object store, which is ready at once.
    "raylet_client_connect_timeout_milliseconds": 20,
    "raylet_client_num_connect_attempts": 1000,
    # Only the dashboard reads these.
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    "worker_niceness": 0,  # By default, workers give way to every other process of the machine.
}
_SHARED_CLUSTER_CONFIG = {
    "memory_monitor_refresh_ms": 0,  # It would end our workers for the memory of others' jobs.
    "health_check_period_ms": 1000,  # Worker nodes come and go.
}


class Head(NamedTuple):
    """What a node needs to join a Ray."""

    address: str
    token: str


def init(**options: Any) -> None:
    handler = signal.getsignal(signal.SIGTERM)
    AuthenticationTokenLoader.instance().reset_cache()  # An earlier Ray had another token.
    try:
        # Under `uv run`, Ray would upload the current folder and start each worker through uv.
        with patch.multiple(ray_constants, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False):
            ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)  # Ray replaces it


def shut_down() -> None:
    """Leave Ray. It would end the process if another thread freed an `ObjectRef` meanwhile."""
    with without_collection():  # Tune leaves some in cycles.
        ray.shutdown()


def _shut_down_own() -> None:
    """Kill Ray's processes, which would take a second to end tidily. Their files go anyway."""
    kill = Node.kill_all_processes
    with patch.object(Node, "kill_all_processes", lambda node, **_: kill(node, check_alive=False)):
        shut_down()


@contextmanager
def own_head(user_code: bool, host: str | None = None) -> Iterator[Head]:
    """Start a Ray on loopback, or with `host` a head at that address that trains nothing."""
    with ExitStack() as stack:
        alone = host is None
        prepared = stack.enter_context(closing(prepare(user_code, trains=alone)))
        stack.callback(_shut_down_own)
        stack.enter_context(_without_looking_outside())
        options: dict[str, Any] = {
            "address": "local",
            "include_dashboard": False,
            "labels": {LABEL: LOCAL},
            "object_store_memory": OBJECT_STORE_BYTES,
            # Ray's own counts ignore affinity, nested cgroups and SLURM.
            "num_cpus": machine.cores() if alone else 0,
            "_memory": int(machine.gigabytes() * 1e9),
            "num_gpus": None if alone and sys.platform != "darwin" else 0,  # Ray counts Apple's.
            "_node_ip_address": host,
            "_system_config": _CONFIG | ({} if alone else _SHARED_CLUSTER_CONFIG),
            "_temp_dir": prepared.ray_folder,
        }
        _start_lean(prepared, partial(init, **options))
        if any("GPU" in node["Resources"] for node in ray.nodes()):
            prepared.stop_forking()
        # To set a worker's variables, Ray starts Python twice. Our workers inherit their node's.
        stack.enter_context(patch("ray.tune.execution.class_cache.DEFAULT_ENV_VARS", {}))
        stack.enter_context(patch("ray.tune.execution.class_cache.ENV_VARS_TO_PROPAGATE", ()))
        yield Head(ray.get_runtime_context().gcs_address, prepared.variables[TOKEN])


class WorkerNode(NamedTuple):
    is_alive: Callable[[], bool]
    save_stacks: Callable[[Callable[[], bool]], None]  # as `give_notice` does


@contextmanager
def own_worker_node(
    head: Head, host: str, job: str, cpus: int, gpus: int, user_code: bool
) -> Iterator[WorkerNode]:
    """Add this machine to the Ray of an `own_head`, with ports that the system chooses."""
    with closing(Preparation(user_code, forks=not gpus)) as prepared, _without_looking_outside():
        prepared.variables |= {TOKEN: head.token, departure.VARIABLE: str(prepared.folder)}

        def start() -> Node:
            AuthenticationTokenLoader.instance().reset_cache()
            options = RayParams(
                gcs_address=head.address,
                node_ip_address=host,
                num_cpus=cpus,
                num_gpus=gpus,
                memory=int(machine.gigabytes() * 1e9),
                object_store_memory=OBJECT_STORE_BYTES,
                labels={JOB_LABEL: job},
                temp_dir=prepared.ray_folder,
            )
            return Node(options, head=False, shutdown_at_exit=False)

        node = _start_lean(prepared, start)
        yield WorkerNode(
            node.remaining_processes_alive, partial(departure.give_notice, prepared.folder)
        )


@contextmanager
def _without_looking_outside() -> Iterator[None]:
    with environment(LOOPBACK_ONLY), patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False):
        yield


def _start_lean(prepared: Preparation, start: Callable[[], Started]) -> Started:
    skip = Mock(return_value=None)
    with (
        environment(prepared.variables),
        # Only Ray's own clusters need these services, and they would take seconds to start.
        patch.multiple(Node, start_monitor=skip, start_api_server=skip, start_log_monitor=skip),
        lean_raylet(prepared.launcher()),
        # Ray would import the dashboard's libraries, to learn whether it has them.
        patch.multiple(utils, get_dashboard_dependency_error=lambda: ImportError("not wanted")),
        patch.object(Node, "__init__", _cleaning_up(Node.__init__)),
    ):
        for _ in range(START_TRIES):
            try:
                return start()
            except Exception as error:  # Ray raises no narrower kind.
                if "timed out" not in str(error).lower():
                    raise
                _shut_down_own()
    raise TimeoutError(f"Ray did not start in {START_TRIES} tries; the machine may be too busy")


def _cleaning_up(build: Callable[..., None]) -> Callable[..., None]:
    """Make a node that fails to start end its processes, of which Ray would lose track."""

    def build_or_clean_up(node: Node, *args: Any, **kwargs: Any) -> None:
        try:
            build(node, *args, **kwargs)
        except BaseException:
            if getattr(node, "all_processes", None):
                node.kill_all_processes(check_alive=False, wait=True)
            raise

    return build_or_clean_up
