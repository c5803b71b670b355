"""A study's records, which are read only when they are asked for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from study.results.index import delete_index
from study.store.cache import Cache
from study.store.folder import Folder
from study.store.formats import Record
from study.support.errors import StudyError

# Up to this many records stay in memory. A study that has no more thus outlives its folder.
HELD = 5000


class Records(Mapping[str, Record]):
    """The records by trial id. Each is the very one that the study's rows were derived from."""

    def __init__(self, folder: Folder, checksums: dict[str, str], anew: bool = False) -> None:
        """Give access to the records with these checksums. If `anew`, no cache is read."""
        self._folder = Folder(folder.path.absolute())  # A notebook may change its working folder.
        self.checksums, self._anew = checksums, anew
        self._caches: dict[str, Cache] = {}
        self._parsed: dict[str, Record] = {}
        self._unparsed: dict[str, bytes] = {}
        for trial_id in checksums if len(checksums) <= HELD else ():
            with suppress(FileNotFoundError):
                self._unparsed[trial_id] = folder.record_path(trial_id).read_bytes()

    def __getitem__(self, trial_id: str) -> Record:
        if record := self._parsed.get(trial_id):
            return record
        folder, content = self._folder, self._unparsed.pop(trial_id, None)
        if (record := folder.record(trial_id, self.checksums[trial_id], content)) is None:
            delete_index(folder)
            path = folder.record_path(trial_id)
            raise StudyError(f"{path} has changed since the study was loaded; load or run it again")
        if len(self._parsed) == HELD:
            self._parsed.clear()
        self._parsed[trial_id] = record
        return record

    def cached(self, name: str, encode: Callable[..., bytes], trial_id: str, *more: int) -> bytes:
        """Return `encode(record, *more)`, from the cache of that name if it is there."""
        if name not in self._caches:
            self._caches[name] = Cache(self._folder.path, name, self._anew)
        cache, source = self._caches[name], f"{self.checksums[trial_id]} {more}"
        if (value := cache.get(trial_id, source)) is None:
            cache.put(trial_id, source, value := encode(self[trial_id], *more))
        return value

    def save_caches(self) -> None:
        for cache in self._caches.values():
            cache.save(self.checksums)

    def __contains__(self, trial_id: object) -> bool:
        return trial_id in self.checksums

    def __iter__(self) -> Iterator[str]:
        return iter(self.checksums)

    def __len__(self) -> int:
        return len(self.checksums)
