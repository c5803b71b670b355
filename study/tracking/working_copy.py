"""Keeping SQLite off network file systems, where two machines can corrupt one database.

There, one process at a time takes a copy of the database on its own disk, and puts it back whole.
"""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from study.store.lease import lease
from study.support.processes.scratch import scratch_folder
from study.tracking.target import Target

# The file systems that only one machine can mount. Any other counts as shared.
LOCAL_TYPES = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "bcachefs", "zfs", "f2fs", "ecryptfs", "tmpfs"),
    *("overlay", "apfs", "hfs", "vfat", "exfat", "ntfs", "ntfs3"),
}


def _beside(database: Path, kind: str) -> Path:
    return database.with_name(f".{database.name}.{kind}")


def suits_sqlite(folder: Path) -> bool:
    """Return whether a folder is on this machine's own disk, and its files can be locked."""
    import fcntl  # Windows lacks it, and must get as far as being told so.

    mounts = [x for x in psutil.disk_partitions(all=True) if folder.is_relative_to(x.mountpoint)]
    # Of two mounts at one place, the later one counts.
    mount = max(reversed(mounts), key=lambda x: len(x.mountpoint), default=None)
    if not mount or mount.fstype not in LOCAL_TYPES:
        return False
    # A folder that is missing or read-only gets its error when the database is opened.
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as probe:
        try:
            fcntl.lockf(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


def needs_copy(target: Target) -> bool:
    """Return whether the target is an SQLite file that other machines may write to.

    An NFS server sees the folder as a local one, so it goes by the mark that its clients leave.
    """
    if not target.file or target.working_copy:
        return False
    return _beside(target.file, "shared").exists() or not suits_sqlite(target.file.parent)


@contextmanager
def safely_opened(
    target: Target, patience: float = 0.0
) -> Iterator[tuple[Target, Callable[[], None]]]:
    """Yield the target that MLflow may use, and a function that saves what has been written to it.

    It is saved at the end too. This raises `LeaseHeld` if another process still has the
    database after `patience` seconds.
    """
    if not (target.file and needs_copy(target)):
        yield target, lambda: None
        return
    places = (Path(name).resolve() for name in (tempfile.gettempdir(), "/tmp", "/dev/shm"))
    with (
        lease(_beside(target.file, "lease"), patience) as check_lease,
        scratch_folder(next(filter(suits_sqlite, places), None)) as scratch,
    ):
        _beside(target.file, "shared").touch()
        copy = _WorkingCopy(target.file, scratch / "mlflow.db", check_lease)
        try:
            yield replace(target, working_copy=copy.path), copy.save
        finally:
            copy.save()


class _WorkingCopy:
    def __init__(self, original: Path, path: Path, check_lease: Callable[[], None]) -> None:
        self.original, self.path, self.check_lease = original, path, check_lease
        # A writer that was killed leaves a journal, which SQLite needs to undo that write.
        for suffix in ("", "-journal"):
            with suppress(FileNotFoundError):
                shutil.copy2(f"{original}{suffix}", f"{path}{suffix}")
        self._saved = self._modified()

    def _modified(self) -> int | None:
        return self.path.stat().st_mtime_ns if self.path.exists() else None

    def save(self) -> None:
        if (modified := self._modified()) == self._saved:
            return
        # A backup is whole, even while a server writes to the copy.
        backup, partial = self.path.with_name("backup.db"), _beside(self.original, "partial")
        with closing(sqlite3.connect(self.path)) as copy, closing(sqlite3.connect(backup)) as to:
            copy.backup(to)
        shutil.copymode(self.path, backup)
        with open(shutil.copy(backup, partial), "r+b") as file:
            os.fsync(file.fileno())
        self.check_lease()
        partial.replace(self.original)
        Path(f"{self.original}-journal").unlink(missing_ok=True)
        self._saved = modified
