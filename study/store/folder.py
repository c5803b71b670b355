"""The folder that holds one study.

manifest.json              the trials that the study holds
records/ID.json            a finished trial, with its weights beside it in ID.safetensors; or, by
                           its training id, a learner whose test failed
checkpoints/ID.checkpoint  a learner that is partly trained, by its training id
failures/ID.json           a trial that crashed
logs/ID.log                what the user's code printed in a trial
damaged/                   records and weights that could not be trusted, set aside
outdated/                  records and weights that today's code would compute otherwise
"""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from study.store import migrate
from study.store.files import checksum, remove_partial_files, write_atomically
from study.store.formats import Damaged, Failure, Record
from study.store.lease import LeaseHeld, lease
from study.store.manifest import Entry, Manifest
from study.store.starts import Checkpoint
from study.support.errors import AlreadyRunning, StudyError

MANIFEST, DAMAGED, OUTDATED, LEASE = "manifest.json", "damaged", "outdated", ".lease"
_ID = re.compile(r"[0-9a-f]{16}")
_STORED = re.compile(r"(records|failures|logs)/[0-9a-f]{16}\.(json|safetensors|log)")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._records = os.path.join(path, "records", "")
        self.damaged: dict[str, Path] = {}  # by trial id, as found so far
        # It hears each file's name, and whether that is a draft, which will be written again.
        self.on_write: Callable[[str, bool], object] = lambda name, draft: None
        self._check_lock: Callable[[], None] | None = None

    def refuse_if_foreign(self) -> None:
        """Raise `StudyError` unless the folder has our manifest or records, or no visible file."""
        if not self.path.is_dir() or self.recorded_ids() or self.checkpointed_ids():
            return
        with suppress(OSError, Damaged):
            Manifest.parse((self.path / MANIFEST).read_bytes(), str(self.path / MANIFEST))
            return
        files = (x.relative_to(self.path) for x in self.path.rglob("*") if not x.is_dir())
        if theirs := next((x for x in files if not any(p[0] == "." for p in x.parts)), None):
            raise StudyError(
                f"{self.path}: holds files of yours, such as {theirs}, and no study; choose "
                "another folder with --out ROOT or name=NAME"
            )

    @contextmanager
    def lock(self, patience: float = 0.0) -> Iterator[None]:
        """Keep other writers out, on this machine and on others. Wait `patience` s for one."""
        self.refuse_if_foreign()
        with ExitStack() as undo:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                self._check_lock = undo.enter_context(lease(self.path / LEASE, patience))
            except LeaseHeld as holder:
                raise AlreadyRunning(
                    f"{self.path}: this study is already running, in {holder}; wait for it, or "
                    "stop it first"
                ) from None
            except OSError as error:
                raise StudyError(f"{self.path}: cannot be written: {error.strerror}") from None
            undo.callback(setattr, self, "_check_lock", None)
            remove_partial_files(self.path)
            yield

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

    def record(self, trial_id: str, sha256: str = "", read: bytes | None = None) -> Record | None:
        """Return a record, or None if it is missing or damaged, or has another checksum.

        A caller that has read the record's file gives what it has `read`.
        """
        path = self.record_path(trial_id)
        try:
            content = path.read_bytes() if read is None else read
            record = Record.parse(content, str(path))
            if record.id != trial_id:
                raise Damaged
        except FileNotFoundError:
            return None
        except Damaged:
            self.damaged[trial_id] = path
            return None
        return record if not sha256 or sha256 == checksum(content) else None

    def recorded_ids(self) -> list[str]:
        """Return the ids that have a record's file, also those outside the manifest."""
        return self._ids("records", ".json")

    def _ids(self, folder: str, suffix: str) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            names = os.listdir(self.path / folder)
            stems = [name.removesuffix(suffix) for name in names if name.endswith(suffix)]
            return sorted(filter(_ID.fullmatch, stems))
        return []

    def weights(self, trial_id: str, sha256: str | None) -> bytes:
        """Return a trial's weights, or raise `Damaged` if they are missing or have changed."""
        with suppress(FileNotFoundError), open(self.weights_file(trial_id), "rb") as file:
            content = file.read()
            if migrate.lacks_checksum(sha256):
                sound = migrate.are_complete_weights(content)
            else:
                sound = sha256 == checksum(content)
            if sound:
                return content
        raise Damaged

    def checkpoint(self, training_id: str) -> Checkpoint | None:
        """Return a learner's checkpoint if it has one, or raise `Damaged`."""
        try:
            checkpoint = Checkpoint.parse(self.checkpoint_path(training_id).read_bytes())
        except FileNotFoundError:
            return None
        if checkpoint.training_id != training_id:
            raise Damaged
        return checkpoint

    def checkpointed_ids(self) -> list[str]:
        """Return the training ids that have a checkpoint."""
        return self._ids("checkpoints", ".checkpoint")

    def last_progress(self) -> list[int]:
        """Return the times at which the records and the checkpoints last changed."""
        folders = self.path / "records", self.path / "checkpoints"
        return [folder.stat().st_mtime_ns for folder in folders if folder.exists()]

    def failure(self, trial_id: str) -> Failure | None:
        path = self._failure_path(trial_id)
        with suppress(FileNotFoundError, Damaged):
            return Failure.parse(path.read_bytes(), str(path))
        return None

    def record_file(self, trial_id: str) -> str:
        """Return the record's path as text, which is far quicker to make than a `Path`."""
        return f"{self._records}{trial_id}.json"

    def weights_file(self, trial_id: str) -> str:
        return f"{self._records}{trial_id}.safetensors"

    def record_path(self, trial_id: str) -> Path:
        return Path(self.record_file(trial_id))

    def weights_path(self, trial_id: str) -> Path:
        return Path(self.weights_file(trial_id))

    def checkpoint_path(self, training_id: str) -> Path:
        return self.path / "checkpoints" / f"{training_id}.checkpoint"

    def _failure_path(self, trial_id: str) -> Path:
        return self.path / "failures" / f"{trial_id}.json"

    def write_manifest(self, manifest: Manifest) -> None:
        content = manifest.dump()
        if (path := self.path / MANIFEST).exists() and (before := path.read_bytes()) != content:
            try:
                Manifest.parse(before, str(path))  # A newer release's is refused.
            except Damaged:
                self._set_aside(DAMAGED, path)
        self._write(path, content)

    @contextmanager
    def restore_manifest_unless(self, began: Callable[[], bool]) -> Iterator[None]:
        """Restore the earlier manifest if the study is refused before it begins."""
        path = self.path / MANIFEST
        before = path.read_bytes() if path.exists() else None
        try:
            yield
        except StudyError:
            if began():
                raise
            if before:
                self._write(path, before)
            else:
                path.unlink(missing_ok=True)
            raise

    def write_record(self, record: Record, weights: bytes, draft: bool = False) -> None:
        # The record goes last: once it exists, the trial is whole.
        self._write(self.weights_path(record.id), weights, draft)
        self._write(self.record_path(record.id), record.dump(), draft)
        self._failure_path(record.id).unlink(missing_ok=True)

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Write a checkpoint without telling `on_write`, so that it stays in this folder."""
        self._replace(self.checkpoint_path(checkpoint.training_id), checkpoint.dump())

    def drop_checkpoint(self, training_id: str) -> None:
        self.checkpoint_path(training_id).unlink(missing_ok=True)

    def write_failure(self, failure: Failure) -> None:
        self._write(self._failure_path(failure.id), failure.dump())

    def write_log(self, trial_id: str, text: str) -> None:
        self._write(self.path / "logs" / f"{trial_id}.log", text.encode(), draft=True)

    def complete_files(self, final: bool = False) -> set[str]:
        """Return the files of the trials that are whole, or only those of them that are `final`.

        A record is not final while a run elsewhere may add a search to it.
        """
        names = set[str]()
        for trial_id in self.recorded_ids():
            with suppress(Damaged):
                if record := self.record(trial_id):
                    self.weights(trial_id, record.weights_sha256)
                    names.update(f"records/{trial_id}.{kind}" for kind in ("json", "safetensors"))
                    if final and record.may_gain_search:
                        names.remove(f"records/{trial_id}.json")
        return names

    def receive(self, files: Iterable[tuple[str, bytes]]) -> int:
        """Store files from a cluster or a bucket, and return the number of records.

        Weights must come before their record, and none may be among the final `complete_files`.
        """
        count, whole = 0, self.complete_files()
        for name, content in files:
            if name == MANIFEST:
                with suppress(Damaged):
                    self.write_manifest(Manifest.parse(content, name))
            elif name in whole:
                self._take_search(Path(name).stem, content)
            elif is_stored(name):
                trial_id = Path(name).stem
                if name.startswith("records/") and self.record_path(trial_id).exists():
                    self.set_aside(trial_id)  # It is not whole.
                self._replace(self.path / name, content)
                count += name.startswith("records/") and name.endswith(".json")
        return count

    def _take_search(self, trial_id: str, content: bytes) -> None:
        """Replace a record by one of the same learner, if that has a search which has ended."""
        with suppress(Damaged):
            ours, theirs = self.record(trial_id), Record.parse(content, trial_id)
            same = ours and (ours.id, ours.weights_sha256) == (theirs.id, theirs.weights_sha256)
            if same and not theirs.may_gain_search:
                self._replace(self.record_path(trial_id), content)

    def set_aside(self, trial_id: str, to: str = DAMAGED) -> None:
        """Move a trial's record and weights to a subfolder."""
        self._set_aside(to, self.record_path(trial_id), self.weights_path(trial_id))

    def _set_aside(self, to: str, *paths: Path) -> None:
        (self.path / to).mkdir(exist_ok=True)
        now = time.time_ns()
        for path in filter(Path.exists, paths):
            path.replace(self.path / to / f"{path.stem}.{now}{path.suffix}")

    def _replace(self, path: Path, content: bytes) -> None:
        if self._check_lock:
            self._check_lock()
        write_atomically(path, content)

    def _write(self, path: Path, content: bytes, draft: bool = False) -> None:
        self._replace(path, content)
        self.on_write(path.relative_to(self.path).as_posix(), draft)


def is_stored(name: str) -> bool:
    """Return whether a name is that of a file that we keep, and so lies within the folder."""
    return name == MANIFEST or bool(_STORED.fullmatch(name))


def studies_in(root: Path) -> list[Folder]:
    """Return the studies under a root, each once, though a link may give it a second name."""
    paths = sorted(path.parent for path in root.glob(f"*/{MANIFEST}"))
    distinct = {path.resolve(): path for path in sorted(paths, key=Path.is_symlink, reverse=True)}
    return [Folder(path) for path in sorted(distinct.values())]
