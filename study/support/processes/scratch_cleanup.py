"""Deleting a temporary folder, and ending its processes, when the process that owns it exits.

This file runs as a script, whose input ends with the owner. It imports nothing of ours.
"""

import shutil
import sys
import time
from contextlib import suppress

MARK = "CAPACITY_STUDY_SCRATCH"  # in the environment of the processes that belong to a folder
MOST_ROUNDS = 100  # A process that hangs in the kernel outlasts any signal.


def clean(folder: str) -> None:
    """End the folder's processes, also any that they start meanwhile, and delete it."""
    for _ in range(MOST_ROUNDS):
        if not _kill_marked(folder):
            break
        time.sleep(0.05)
    shutil.rmtree(folder, ignore_errors=True)


def _kill_marked(folder: str) -> bool:
    import psutil

    found = False
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == folder:
                process.kill()
                found = True
    return found


if __name__ == "__main__":
    sys.stdin.buffer.read()
    clean(sys.argv[1])
