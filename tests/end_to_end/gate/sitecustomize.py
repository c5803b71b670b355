"""The workers' side of the gate. Python runs this at startup where `Gate.env` is set."""

import os
import sys
import time
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path


def wait_at_gate():
    mark = Path(os.environ["GATE_OF_TEST"], str(os.getpid()))
    with suppress(FileNotFoundError):  # The gate is open.
        mark.touch()
    while mark.exists():
        time.sleep(0.02)


def add_gate(worker):
    send = worker._send

    def send_then_wait(kind, *details):
        send(kind, *details)
        if kind == "started":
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
