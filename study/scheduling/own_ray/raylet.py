"""Changing the command of a local Ray's raylet, which starts that node's workers and agents."""

import os
import re
from contextlib import AbstractContextManager, suppress
from subprocess import list2cmdline
from typing import Any
from unittest.mock import patch

from ray import _raylet
from ray._private import ray_constants, services

JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_RUNTIME_ENV = (JOB_VARIABLE, "RAY_RUNTIME_ENV_HOOK")  # variables that can give a job one
# Each agent's option, and the names of the ports that the raylet waits for it to note.
_AGENTS = {
    "--dashboard_agent_command": ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN"),
    "--runtime_env_agent_command": ("RUNTIME_ENV_AGENT",),
}
# A raylet needs both agents to stay alive until their input ends, also through SLURM's SIGTERM.
_IDLE = """/bin/sh -c 'trap "" TERM; exec cat'"""
_NO_PORT = -1


def lean_raylet(launcher: list[str]) -> AbstractContextManager[object]:
    """Return a context in which a new raylet starts its workers by `launcher`, and no agents.

    Each agent would import Ray: one to serve the dashboard, and one for runtime environments. A
    job that has such an environment keeps Ray's own workers and agents.
    """
    start = services.start_ray_process

    def start_changed(command: list[str], kind: str, *more: Any, **named: Any) -> Any:
        if kind == ray_constants.PROCESS_TYPE_RAYLET and not os.environ.keys() & _RUNTIME_ENV:
            with suppress(AttributeError, KeyError):  # Another version of Ray starts as it likes.
                command = _changed(command, launcher)
        return start(command, kind, *more, **named)

    return patch.object(services, "start_ray_process", start_changed)


def _changed(command: list[str], launcher: list[str]) -> list[str]:
    given = dict(argument.partition("=")[::2] for argument in command)
    # Python's options and program follow Ray's first script, which the raylet may leave out.
    workers = given["--python_worker_command"]
    new = re.sub(r'setup_worker\.py"?', lambda x: f"{x[0]} {list2cmdline(launcher)}", workers)
    changes = {"--python_worker_command": new}
    node = given["--session_dir"], given["--node_id"]
    for agent, ports in _AGENTS.items():
        changes[agent] = _IDLE
        for name in (getattr(_raylet, f"{port}_PORT_NAME") for port in ports):
            _raylet.persist_port(*node, name, _NO_PORT)  # type: ignore[attr-defined]
    names = (argument.partition("=")[0] for argument in command)
    return [f"{n}={changes[n]}" if n in changes else x for n, x in zip(names, command, strict=True)]
