"""Temporary folders that go, with the processes that use them, even if we are killed.

A cleanup process waits beside each folder for its owner to die. If it is killed too, the next
`delete_abandoned_scratch` finds a folder whose lock no one holds. The cleanup process runs this
file as a script, whose input ends with the owner. So this file imports nothing of ours.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

MARK = "CAPACITY_STUDY_SCRATCH"  # in the environment of the processes that belong to a folder
MOST_ROUNDS = 100  # A process that hangs in the kernel outlasts any signal.
MAX_PARENT = 24  # characters; Ray's socket paths, built under a folder, may have 107
_OWNER = ".capacity-study"  # a file that names its owner's machine, and that the owner has locked


def _usual_parent() -> Path:
    return Path(usual if len(usual := tempfile.gettempdir()) <= MAX_PARENT else "/tmp")


def _lock(file: TextIO, wait: bool) -> None:
    import fcntl  # Windows lacks it, and must get as far as being told so.

    fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Make a temporary folder, to which the processes started with `scratch_variables` belong."""
    folder = (parent or _usual_parent()).absolute() / f"cs{secrets.token_hex(4)}"
    cleanup = subprocess.Popen(
        [sys.executable, "-P", __file__, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=os.environ | {MARK: ""},  # No other folder's cleanup may end it.
        start_new_session=True,  # so that a signal to our group spares it
    )
    try:
        folder.mkdir(0o700)
        with (folder / _OWNER).open("w") as owner:
            with suppress(OSError):  # Without locks, only the cleanup process cleans up.
                _lock(owner, wait=True)
                print(socket.gethostname(), end="", file=owner, flush=True)
            try:
                yield folder
            finally:
                _clean(str(folder))
    finally:
        cleanup.kill()
        cleanup.communicate()


def scratch_variables(folder: Path) -> dict[str, str]:
    """Return the variables that make a process and its children end when the folder goes."""
    # Without the last, a process of Ray's wipes its environment, and so the mark, to set its title.
    return {MARK: str(folder), "TMPDIR": str(folder), "SPT_NOENV": "1"}


def delete_abandoned_scratch(parent: Path) -> None:
    """Clean up after this machine's killed runs, in that folder and in the usual one."""
    pattern = f"cs{'[0-9a-f]' * 8}/{_OWNER}"
    for path in (*parent.absolute().glob(pattern), *_usual_parent().glob(pattern)):
        with suppress(OSError), path.open("r+") as owner:
            _lock(owner, wait=False)
            if owner.read() == socket.gethostname() and path.stat().st_uid == os.getuid():
                _clean(str(path.parent))


def _clean(folder: str) -> None:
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
    _clean(sys.argv[1])
