"""What tables and runs need of each record, kept in one file so that few records are read.

It holds nothing that cannot be made again from the records. An entry serves only while its record
is unchanged, and the file only for the code that wrote it. So it may be deleted at any time.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic_core import from_json, to_json

from study.results.by_trial.outcomes import judged
from study.settings.dotted import Settings
from study.settings.schema import SETTINGS
from study.settings.trials import Trial, has_own_code, kind_of
from study.store.files import checksum, sealed, unsealed, write_atomically
from study.store.folder import Folder
from study.store.formats import Damaged, Record
from study.support.errors import StudyError
from study.support.versions import package_digest

if TYPE_CHECKING:  # A dry run reads the index, and needs no pandas.
    from study.results.by_trial.tables import Row

INDEX = ".index"
# A file's times may be this coarse, so a younger one could change again and keep them.
SETTLED_SECONDS = 2


@dataclass(slots=True)
class Indexed:
    checksum: str  # of the record
    numerics: int
    training_id: str | None  # None where no other trial could take its learner
    weights_sha256: str | None
    own_code: bool
    code: str  # the digest of the source that computed it
    kind: str  # shared by the records for which one check of that source can stand
    rows: dict[str, "Row"]  # by tolerance, as the id fixes every other setting that they need
    stamp: str = ""  # that the record's file had when it was last read
    weights_stamp: str = ""  # that the weights' file had when it was last found sound
    confirmed_by: str = ""  # the digest of other source that was found to compute the same


class Index:
    def __init__(self, folder: Folder, anew: bool = False) -> None:
        """If `anew`, every record is read, whatever the file says."""
        self.folder, self._anew, self._changed = folder, anew, False
        self._records = os.path.join(folder.path, "records", "")  # Text is quicker than a Path.
        self._last: tuple[str, Record] | None = None  # A row is mostly asked for right after it.

    @cached_property
    def _entries(self) -> dict[str, Indexed]:
        with suppress(OSError):
            body = None if self._anew else unsealed((self.folder.path / INDEX).read_bytes())
            code, _, entries = (body or b"").partition(b"\n")
            if code.decode() == package_digest():
                return {i: Indexed(*fields) for i, fields in from_json(entries).items()}
        return {}

    def save(self) -> None:
        """A folder that takes no writes is read without an index."""
        if self._changed:
            entries = {
                i: [getattr(entry, name) for name in Indexed.__slots__]
                for i, entry in self._entries.items()
            }
            body = package_digest().encode() + b"\n" + to_json(entries)
            with suppress(OSError):
                write_atomically(self.folder.path / INDEX, sealed(body))
            self._changed = False

    def get(self, trial_id: str) -> Indexed | None:
        """None where the record is missing or damaged."""
        entry, path = self._entries.get(trial_id), f"{self._records}{trial_id}.json"
        try:
            stamp = _stamp(path)
            if entry and stamp and entry.stamp == stamp:
                return entry
            with open(path, "rb") as file:
                content = file.read()
        except FileNotFoundError:
            return self._forget(trial_id)
        if entry is None or entry.checksum != checksum(content):
            if (record := self.folder.parsed(trial_id, content)) is None:
                return self._forget(trial_id)
            entry = self._entries[trial_id] = _indexed(record, checksum(content))
            self._last, self._changed = (entry.checksum, record), True
        self._changed |= entry.stamp != stamp
        entry.stamp = stamp
        return entry

    def everything(self) -> Iterator[tuple[str, Indexed]]:
        """Also the records outside the manifest. One that cannot be read is passed over."""
        for trial_id in self.folder.recorded():
            with suppress(StudyError):
                if entry := self.get(trial_id):
                    yield trial_id, entry

    def row(self, trial_id: str, entry: Indexed, settings: Settings, seed: int) -> "Row | None":
        """Without its role and its settings. None if the record has gone this very moment."""
        if (tolerance := repr(settings["eval.tolerance"])) not in entry.rows:
            just_read = self._last and self._last[0] == entry.checksum and self._last[1]
            if not (record := just_read or self.folder.record(trial_id, entry.checksum)):
                return None
            entry.rows[tolerance], self._changed = judged(settings, seed, record), True
        return entry.rows[tolerance]

    def whole(self, trial_id: str) -> Indexed | None:
        """Return the trial's entry if it has a sound record and sound weights."""
        if (entry := self.get(trial_id)) is None:
            return None
        try:
            stamp = _stamp(f"{self._records}{trial_id}.safetensors")
            if not stamp or entry.weights_stamp != stamp:
                self.folder.weights(trial_id, entry.weights_sha256)
        except (FileNotFoundError, Damaged):
            return None
        self._changed |= entry.weights_stamp != stamp
        entry.weights_stamp = stamp
        return entry

    def confirm(self, entry: Indexed, code: str) -> None:
        entry.confirmed_by, self._changed = code, True

    def _forget(self, trial_id: str) -> Indexed | None:
        self._changed |= self._entries.pop(trial_id, None) is not None
        return None


def distrust_index(folder: Folder) -> None:
    """For when a file has changed and kept its stamp, as on a failing disk."""
    with suppress(OSError):
        (folder.path / INDEX).unlink()


def _stamp(path: str) -> str:
    """It changes whenever the file does, even if its size and its date are put back."""
    found = os.stat(path)
    if time.time() - found.st_ctime < SETTLED_SECONDS:
        return ""
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def training_id_of(record: Record) -> str | None:
    """Return today's training id of a record's learner, or None if no other trial may take it.

    A candidate of tuning may have been stopped early. It has an id of its own and, unless it
    diverged, rungs. Any other learner serves, even if an earlier release gave it another id.
    """
    if not all(key in SETTINGS for key in record.settings):
        return None
    trial = Trial(record.settings, record.seed)
    # A learner whose test failed is kept under its training id.
    if record.id in (trial.id, trial.training_id) or not (record.rungs or record.diverged):
        return trial.training_id
    return None


def _indexed(record: Record, digest: str) -> Indexed:
    training_id, own_code = training_id_of(record), has_own_code(record.settings)
    # A learner that diverged or was never tested shows less of the code than the others do.
    kind = kind_of(
        record.settings | {"diverged": record.diverged, "untested": not record.measurements}
    )
    return Indexed(
        digest, record.numerics, training_id, record.weights_sha256, own_code, record.code, kind, {}
    )
