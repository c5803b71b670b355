"""One study's folder.

manifest.json              what the study holds now
records/ID.json            a finished trial, with its weights beside it in ID.safetensors; or, by
                           its training id, a learner whose test failed
checkpoints/ID.checkpoint  a learner that is partly trained, by its training id
failures/ID.json           a trial that crashed
logs/ID.log                what the user's code printed in a trial
damaged/                   records that could not be read, set aside
"""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from study.store.checkpoints import Checkpoint
from study.store.files import PARTIAL, write_atomically
from study.store.formats import Damaged, Entry, Failure, Manifest, Record
from study.support.errors import StudyError

MANIFEST = "manifest.json"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged: dict[str, Path] = {}  # by trial id, as found so far
        self.on_write: Callable[[str], object] = lambda name: None
        self._records: dict[str, Record] = {}

    @contextmanager
    def lock(self) -> Iterator[None]:
        """One writer at a time. The system frees the lock of a process that dies.

        On a file system without locks, filelock writes a marker, which names the process. That
        outlasts a killed run, and no other machine can tell whether its process lives.
        """
        lock = FileLock(file := self.path / ".lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "flock not supported")
                lock.acquire(timeout=0)
        except Timeout:
            cause = "this study is already running; wait for it, or stop it first"
            if file.exists() and file.stat().st_size:
                cause += (
                    ". If it runs on no machine, a killed run has left its mark, as this file "
                    f"system has no locks: delete {file}"
                )
            raise StudyError(f"{self.path}: {cause}") from None
        except OSError as error:
            raise StudyError(f"{self.path}: cannot be written: {error.strerror}") from None
        try:
            for leftover in self.path.rglob(f".*{PARTIAL}"):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def manifest(self) -> Manifest:
        path = self.path / MANIFEST
        try:
            return Manifest.parse(path.read_bytes(), str(path))
        except OSError:
            inside = ", ".join(str(folder.path) for folder in studies_in(self.path))
            hint = f"name one of {inside}" if inside else "expected a folder such as results/smoke"
            raise StudyError(f"{self.path}: holds no study; {hint}") from None
        except Damaged:
            raise StudyError(f"{path}: is damaged; run the study again to rewrite it") from None

    def earlier_entries(self) -> list[Entry]:
        with suppress(StudyError):
            return self.manifest().entries
        return []

    def record(self, trial_id: str) -> Record | None:
        """None where the record is missing or damaged."""
        if trial_id not in self._records:
            path = self.record_path(trial_id)
            try:
                record = Record.parse(path.read_bytes(), str(path))
                if record.id != trial_id:
                    raise Damaged(path)
                self._records[trial_id] = record
            except FileNotFoundError:
                return None
            except Damaged:
                self.damaged[trial_id] = path
                return None
        return self._records[trial_id]

    def all_records(self) -> Iterator[Record]:
        """Also those outside the manifest. One that cannot be read is passed over."""
        for path in sorted(self.path.glob("records/*.json")):
            with suppress(Damaged, StudyError):
                yield self._records.get(path.stem) or Record.parse(path.read_bytes(), str(path))

    def checkpoint(self, training_id: str) -> Checkpoint | None:
        """None where there is none. Raises `Damaged`."""
        try:
            checkpoint = Checkpoint.parse(self.checkpoint_path(training_id).read_bytes())
        except FileNotFoundError:
            return None
        if checkpoint.training_id != training_id:
            raise Damaged
        return checkpoint

    def checkpointed(self) -> list[str]:
        """The training ids that have a checkpoint."""
        return [path.stem for path in self.path.glob("checkpoints/*.checkpoint")]

    def failure(self, trial_id: str) -> Failure | None:
        path = self._failure_path(trial_id)
        with suppress(FileNotFoundError, Damaged):
            return Failure.parse(path.read_bytes(), str(path))
        return None

    def record_path(self, trial_id: str) -> Path:
        return self.path / "records" / f"{trial_id}.json"

    def weights_path(self, trial_id: str) -> Path:
        return self.record_path(trial_id).with_suffix(".safetensors")

    def checkpoint_path(self, training_id: str) -> Path:
        return self.path / "checkpoints" / f"{training_id}.checkpoint"

    def _failure_path(self, trial_id: str) -> Path:
        return self.path / "failures" / f"{trial_id}.json"

    def write_manifest(self, manifest: Manifest) -> None:
        if (path := self.path / MANIFEST).exists():
            with suppress(Damaged):  # but a newer release's is refused, not overwritten
                Manifest.parse(path.read_bytes(), str(path))
        self._write(path, manifest.dump())

    @contextmanager
    def manifest_kept_unless(self, began: Callable[[], bool]) -> Iterator[None]:
        """A study that is refused before it begins leaves the folder's earlier one as it was."""
        path = self.path / MANIFEST
        before = path.read_bytes() if path.exists() else None
        try:
            yield
        except StudyError:
            if not began():
                self._write(path, before) if before else path.unlink(missing_ok=True)
            raise

    def write_record(self, record: Record, weights: bytes) -> None:
        # The record goes last: once it exists, the trial is whole.
        self._write(self.weights_path(record.id), weights)
        self._write(self.record_path(record.id), record.dump())
        self._records[record.id] = record
        self._failure_path(record.id).unlink(missing_ok=True)

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """It stays in this folder: `on_write` does not hear of it."""
        write_atomically(self.checkpoint_path(checkpoint.training_id), checkpoint.dump())

    def drop_checkpoint(self, training_id: str) -> None:
        self.checkpoint_path(training_id).unlink(missing_ok=True)

    def write_failure(self, failure: Failure) -> None:
        self._write(self._failure_path(failure.id), failure.dump())

    def write_log(self, trial_id: str, text: str) -> None:
        self._write(self.path / "logs" / f"{trial_id}.log", text.encode())

    def set_damaged_aside(self) -> list[tuple[Path, Path]]:
        """Each record found damaged so far, and where it went."""
        moves = []
        while self.damaged:
            trial_id, path = self.damaged.popitem()
            target = self.path / "damaged" / f"{trial_id}.{time.time_ns()}.json"
            target.parent.mkdir(exist_ok=True)
            moves.append((path, path.replace(target)))
        return moves

    def _write(self, path: Path, content: bytes) -> None:
        write_atomically(path, content)
        self.on_write(path.relative_to(self.path).as_posix())


def studies_in(root: Path) -> list[Folder]:
    """Each once, though a link may give it a second name."""
    paths = sorted(path.parent for path in root.glob(f"*/{MANIFEST}"))
    distinct = {path.resolve(): path for path in sorted(paths, key=Path.is_symlink, reverse=True)}
    return [Folder(path) for path in sorted(distinct.values())]
