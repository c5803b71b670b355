"""The workers' side of the gate. Python runs this at startup where `Gate.env` is set."""

import os
import sys
import time
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

GATE = Path(os.environ["GATE_OF_TEST"])


def wait_at_gate():
    """A node that gives notice also lets a stack through, as far as its checkpoint."""
    from study.scheduling.own_ray.departure import node_is_leaving

    mark, heeds_notice = GATE / str(os.getpid()), "GATE_IGNORES_NOTICE" not in os.environ
    with suppress(FileNotFoundError):  # The gate has been opened.
        mark.touch()
    while mark.exists():
        if heeds_notice and node_is_leaving():
            mark.unlink(missing_ok=True)
        time.sleep(0.02)


def add_gate(worker):
    send, usual = worker._send, []

    def send_then_wait(kind, *details):
        from study.trial import Observer

        send(kind, *details)
        if kind == "started" and GATE.exists():  # It then reports after its first round of steps.
            usual.append(Observer.progress_seconds)
            Observer.progress_seconds = 0
        elif kind == "progressed" and usual:
            Observer.progress_seconds = usual.pop()
            wait_at_gate()

    worker._send = send_then_wait


class Finder:
    """Adds the gate once the product imports its worker, from wherever a job has unpacked it."""

    def find_spec(self, name, path, target=None):
        if name != "study.scheduling.worker":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_then_add_gate(module):
            execute(module)
            add_gate(module)

        spec.loader.exec_module = execute_then_add_gate
        return spec


sys.meta_path.insert(0, Finder())
