"""Files that keep values which are slow to work out again, each by a key such as a trial's id.

A value serves only for the source that it was stored with, and a file only for the code that wrote
it, and only while its checksum holds. So the files may be deleted at any time.
"""

import hashlib
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from pydantic_core import from_json, to_json

from study.store.files import write_atomically
from study.support.versions import package_digest

CACHE = ".cache"
_Entries = dict[str, tuple[str, bytes]]  # the source and the value, by key


class Cache:
    """One such file: lines with the code, a checksum and a table of contents, then the values."""

    def __init__(self, folder: Path, name: str, anew: bool = False) -> None:
        """Open the cache of that name in a study's folder, or if `anew` start an empty one."""
        self._path, self._changed = folder / CACHE / name, False
        self._entries = {} if anew else self._read()

    def get(self, key: str, source: str) -> bytes | None:
        """Return the key's value. `source` must name everything that the value depends on."""
        entry = self._entries.get(key)
        return entry[1] if entry and entry[0] == source else None

    def put(self, key: str, source: str, value: bytes = b"") -> None:
        self._changed |= self._entries.get(key) != (source, value)
        self._entries[key] = source, value

    def save(self, keys: Container[str]) -> None:
        """Write these keys' values, if any is new. A folder that takes no writes goes without."""
        if not self._changed:
            return
        kept = {key: entry for key, entry in self._entries.items() if key in keys}
        contents = to_json([(key, source, len(value)) for key, (source, value) in kept.items()])
        parts = [contents + b"\n", *(value for _, value in kept.values())]
        with suppress(OSError):
            write_atomically(self._path, [_code_line(), _checksum_line(parts), *parts])
        self._changed = False

    def _read(self) -> _Entries:
        with suppress(OSError), self._path.open("rb") as file:
            if file.readline() != _code_line():
                return {}
            expected, start = file.readline(), file.tell()
            if expected == hashlib.file_digest(file, "sha256").hexdigest().encode() + b"\n":
                file.seek(start)
                contents = from_json(file.readline())
                return {key: (source, file.read(size)) for key, source, size in contents}
        return {}


def _code_line() -> bytes:
    return package_digest().encode() + b"\n"


def _checksum_line(parts: list[bytes]) -> bytes:
    found = hashlib.sha256()
    for part in parts:
        found.update(part)
    return found.hexdigest().encode() + b"\n"
