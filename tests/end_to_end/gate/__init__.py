"""Holding a study's stacks after their first steps, so that a test can act in mid-training.

These studies train in a second or two, so a test that only watched one would race with its end.
"""

import shutil
from contextlib import contextmanager
from pathlib import Path

import psutil

# For `Sandbox.at_startup`, whose sitecustomize.py takes the place of this folder's.
GATE_CODE = Path(__file__).with_name("sitecustomize.py").read_text()


class Gate:
    """While its folder exists, a worker leaves a file there and waits until that is removed."""

    def __init__(self, folder):
        self.folder = folder
        # For the program that starts the workers: a local run, or a cluster's nodes.
        self.env = {"PYTHONPATH": str(Path(__file__).parent), "GATE_OF_TEST": str(folder)}

    @contextmanager
    def closed(self):
        self.folder.mkdir()
        try:
            yield
        finally:  # It is renamed first, so that no worker can add a file meanwhile.
            shutil.rmtree(self.folder.rename(self.folder.with_suffix(".open")))

    def held(self, program, count=1):
        """Wait until `count` workers each hold a stack of the program's, and return them."""

        def enough():
            pids = [int(path.name) for path in self.folder.iterdir()]
            return pids[:count] if len(pids) >= count else None

        return list(map(psutil.Process, program.wait_until(enough, f"{count} held stacks")))

    def let_through(self, program, count=1):
        """Let `count` stacks train on, each on another worker."""
        for worker in self.held(program, count):
            (self.folder / str(worker.pid)).unlink()
