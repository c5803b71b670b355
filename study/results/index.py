"""The index of a study's records, which holds what tables and runs need of each.

An entry serves only while its record is unchanged, and the file only for the code that wrote it.
So it may be deleted at any time.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

from pydantic_core import from_json, to_json

from study.results.by_trial.columns import Row
from study.results.by_trial.outcomes import derive_row
from study.settings.dotted import Settings
from study.settings.schema import SETTINGS
from study.settings.trials import Trial, code_path_digest, has_user_code
from study.store.files import checksum, prepend_checksum, strip_checksum, write_atomically
from study.store.folder import Folder
from study.store.formats import Damaged, Record
from study.support.errors import StudyError
from study.support.versions import package_digest

INDEX = ".index"
# A file's times may be this coarse, so a younger one could change again and keep them.
SETTLED_SECONDS = 2


@dataclass(slots=True)
class IndexEntry:
    checksum: str  # of the record
    numerics: int
    training_id: str | None  # None where no other trial could take its learner
    weights_sha256: str | None
    user_code: bool
    code: str  # the digest of the source that computed it
    kind: str  # shared by the records for which one check of that source can stand
    any_budget_id: str | None = None  # of a learner that trained until it fitted, or tried to
    rows: dict[str, Row] = field(default_factory=dict)  # by the settings that the id leaves open
    stamp: str = ""  # that the record's file had when it was last read
    weights_stamp: str = ""  # that the weights' file had when it was last found sound
    confirmed_by: str = ""  # the digest of other source that was found to compute the same


class Index:
    def __init__(self, folder: Folder, anew: bool = False) -> None:
        """Open a folder's index, or if `anew` start an empty one, so that every record is read."""
        self.folder, self.anew, self._changed = folder, anew, False
        self._last: tuple[str, Record] | None = None  # A row is mostly asked for right after it.

    @cached_property
    def _entries(self) -> dict[str, IndexEntry]:
        with suppress(OSError):
            body = None if self.anew else strip_checksum((self.folder.path / INDEX).read_bytes())
            code, _, entries = (body or b"").partition(b"\n")
            if code.decode() == package_digest():
                return {i: IndexEntry(*fields) for i, fields in from_json(entries).items()}
        return {}

    def save(self) -> None:
        """Write the index if it has changed. A folder that takes no writes goes without one."""
        if self._changed:
            fields = attrgetter(*IndexEntry.__slots__)
            entries = {trial_id: fields(entry) for trial_id, entry in self._entries.items()}
            body = package_digest().encode() + b"\n" + to_json(entries)
            with suppress(OSError):
                write_atomically(self.folder.path / INDEX, prepend_checksum(body))
            self._changed = False

    def get(self, trial_id: str) -> IndexEntry | None:
        """Return a trial's entry, or None if its record is missing or damaged."""
        entry, path = self._entries.get(trial_id), self.folder.record_file(trial_id)
        try:
            stamp = _stamp(path)
            if entry and stamp and entry.stamp == stamp:
                return entry
            with open(path, "rb") as file:
                content = file.read()
        except FileNotFoundError:
            return self._forget(trial_id)
        if entry is None or entry.checksum != checksum(content):
            if (record := self.folder.record(trial_id, read=content)) is None:
                return self._forget(trial_id)
            entry = self._entries[trial_id] = _indexed(record, checksum(content))
            self._last, self._changed = (entry.checksum, record), True
        self._changed |= entry.stamp != stamp
        entry.stamp = stamp
        return entry

    def all_entries(self) -> Iterator[tuple[str, IndexEntry]]:
        """Yield the entry of every record that can be read, also of those outside the manifest."""
        for trial_id in self.folder.recorded_ids():
            with suppress(StudyError):
                if entry := self.get(trial_id):
                    yield trial_id, entry

    def row(self, trial_id: str, entry: IndexEntry, settings: Settings, seed: int) -> Row | None:
        """Return a trial's row without role and settings, or None if its record has just gone."""
        key = f"{settings['eval.tolerance']!r} {settings['eval.worst_fit']}"
        if key not in entry.rows:
            just_read = self._last and self._last[0] == entry.checksum and self._last[1]
            if not (record := just_read or self.folder.record(trial_id, entry.checksum)):
                return None
            entry.rows[key], self._changed = derive_row(settings, seed, record), True
        return entry.rows[key]

    def get_if_sound(self, trial_id: str) -> IndexEntry | None:
        """Return the trial's entry if it has a sound record and sound weights."""
        if (entry := self.get(trial_id)) is None:
            return None
        try:
            stamp = _stamp(self.folder.weights_file(trial_id))
            if not stamp or entry.weights_stamp != stamp:
                self.folder.weights(trial_id, entry.weights_sha256)
        except (FileNotFoundError, Damaged):
            return None
        self._changed |= entry.weights_stamp != stamp
        entry.weights_stamp = stamp
        return entry

    def confirm(self, entry: IndexEntry, code: str) -> None:
        entry.confirmed_by, self._changed = code, True

    def _forget(self, trial_id: str) -> IndexEntry | None:
        self._changed |= self._entries.pop(trial_id, None) is not None
        return None


def delete_index(folder: Folder) -> None:
    """Delete the index, as a file has changed and kept its stamp. A failing disk can do that."""
    with suppress(OSError):
        (folder.path / INDEX).unlink()


def _stamp(path: str) -> str:
    """Return text that changes whenever the file does, even if its size and date are put back."""
    found = os.stat(path)
    if time.time() - found.st_ctime < SETTLED_SECONDS:
        return ""
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def training_id_of(record: Record) -> str | None:
    """Return today's training id of a record's learner, or None if no other trial may take it.

    A candidate of tuning may have been stopped early. It has an id of its own and, unless it
    diverged, rungs. Any other learner serves, whatever id it was stored under.
    """
    if not all(key in SETTINGS for key in record.settings):
        return None
    trial = Trial(record.settings, record.seed)
    # A learner whose test failed is kept under its training id.
    if record.id in (trial.id, trial.training_id) or not (record.rungs or record.diverged):
        return trial.training_id
    return None


def _indexed(record: Record, digest: str) -> IndexEntry:
    # A learner that diverged or was never tested shows less of the code than the others do.
    extent = {"diverged": record.diverged, "untested": not record.measurements}
    training_id, user_code = training_id_of(record), has_user_code(record.settings)
    kind = code_path_digest(record.settings | extent)
    any_budget_id = training_id and Trial(record.settings, record.seed).any_budget_id
    fields = record.weights_sha256, user_code, record.code, kind, any_budget_id
    return IndexEntry(digest, record.numerics, training_id, *fields)
