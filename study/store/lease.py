"""A lock that holds between machines, on any file system.

The system's own locks will not do. NFS and Lustre may refuse them, or grant one to each machine.
So the holder creates a file, and touches it every few seconds. A file that no one touches any more
was left by a killed process.
"""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import SoftFileLease, Timeout

from study.support.errors import StudyError

TOUCH_SECONDS, EXPIRY_SECONDS = 2.0, 30.0
_POLL_SECONDS = 0.2


class LeaseHeld(Exception):
    """Another process holds the lease. The message names it."""


@contextmanager
def lease(file: Path, patience: float = 0.0) -> Iterator[Callable[[], None]]:
    """Hold the lease, or raise `LeaseHeld` if a live process still holds it after `patience` s.

    It yields a function to call before writing, which raises if the lease is no longer ours.
    """
    lock = SoftFileLease(
        file, lease_duration=EXPIRY_SECONDS, heartbeat_interval=TOUCH_SECONDS, thread_local=False
    )

    def check() -> None:
        if not (owner := lock.owner) or owner.token != token:
            raise StudyError(
                f"{file.parent}: another command has taken over, or the folder has gone"
            )

    _acquire(lock, file, time.monotonic() + patience)
    token = lock.token
    try:
        yield check
    finally:
        lock.release()


def _acquire(lock: SoftFileLease, file: Path, deadline: float) -> None:
    last_touch, seen_at = None, time.monotonic()
    while True:
        with suppress(Timeout):
            lock.acquire(timeout=0)
            return
        with suppress(FileNotFoundError):
            touch, owner = file.stat().st_mtime, lock.owner  # Reading it renews NFS's cache.
            is_here = owner and owner.hostname == socket.gethostname()
            is_alive = last_touch not in (None, touch)
            is_alive |= bool(owner and is_here and _runs_since(owner.pid, touch))
            if is_alive and time.monotonic() >= deadline:
                host = owner and owner.hostname.partition("?")[0]  # A container's has a suffix.
                raise LeaseHeld(f"process {owner.pid} on {host}" if owner else "another process")
            if is_alive or last_touch is None:
                last_touch, seen_at = touch, time.monotonic()
            elif time.monotonic() - seen_at > EXPIRY_SECONDS:
                # filelock would take it over by swapping two names, which NFS and Lustre refuse.
                lock.force_break()
                last_touch = None
        time.sleep(_POLL_SECONDS)


def _runs_since(pid: int, moment: float) -> bool:
    """Return whether a process of this machine has run since then. It may be suspended."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return bool(process.create_time() <= moment and process.status() != psutil.STATUS_ZOMBIE)
    return False
