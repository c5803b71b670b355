"""Outputs, with a list of what we wrote, so that nothing of the user's is overwritten."""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from study.store.files import checksum, write_atomically

EDITED = "edited"
_LISTING = ".written-"  # and then the name of a group
Files = Mapping[str, bytes | str | None]  # by path within the folder; None must not be there


class _Listing(BaseModel):
    source: str = ""
    checksums: dict[str, list[str]] = {}  # While a file is replaced, it may have either of two.


def _is_inside(name: str) -> bool:
    """Return whether a listed name stays within its folder."""
    return not {"", ".."} & set(name.split("/"))


class OutputFiles:
    """A group of files that are made together, from one source."""

    def __init__(self, folder: Path, group: str) -> None:
        self.folder, self._path = folder, folder / f"{_LISTING}{group}"
        self._listing = _Listing()
        with suppress(FileNotFoundError, ValueError):  # Then no file is known to be ours.
            self._listing = _Listing.model_validate_json(self._path.read_bytes())

    @classmethod
    def matching(cls, folder: Path, pattern: str) -> list[Self]:
        listings = sorted(folder.glob(f"{_LISTING}{pattern}"))
        return [cls(folder, path.name.removeprefix(_LISTING)) for path in listings]

    @property
    def source(self) -> str:
        """Return what the files were made from, or "" if their writing was cut short."""
        return self._listing.source

    @property
    def names(self) -> list[str]:
        return list(filter(_is_inside, self._listing.checksums))

    def holds(self, source: str) -> bool:
        """Return whether every file is there, as it was made from that source."""
        return self.source == source and all(map(self._is_ours, self.names))

    def foreign(self, names: Iterable[str]) -> list[str]:
        """Return those of the files that we did not write, or that were edited since."""
        return [x for x in sorted(names) if (self.folder / x).exists() and not self._is_ours(x)]

    def replace(self, files: Files, warn: Callable[[str], object], source: str = "") -> None:
        """Write the files, and remove the group's others, which must not pass for current ones.

        Foreign files in the way are moved aside. `warn` hears where they went.
        """
        new = {name: [checksum(x)] for name, x in files.items() if x is not None}
        old = {name: self._listing.checksums[name] for name in self.names}
        either = {name: old.get(name, []) + new.get(name, []) for name in old | new}
        self._save(_Listing(checksums=either))
        if in_the_way := self.foreign(filter(_is_inside, either.keys() | files.keys())):
            shown = ", ".join(in_the_way[:3])
            more = f" and {len(in_the_way) - 3} more" if len(in_the_way) > 3 else ""
            why = "" if old else ", as no checksum was kept"
            place = self._move_aside(in_the_way)
            warn(f"{shown}{more} may hold changes of yours{why}, and went to {place}")
        for name in either:
            if (content := files.get(name)) is None:
                (self.folder / name).unlink(missing_ok=True)
            else:
                write_atomically(self.folder / name, content)
        self._save(_Listing(source=source, checksums=new))

    def amend(self, name: str, change: Callable[[bytes], bytes]) -> None:
        """Change one file of the group, unless it is missing or was edited."""
        if not self._is_ours(name):
            return
        old = (self.folder / name).read_bytes()
        if (new := change(old)) != old:
            source, checksums = self.source, self._listing.checksums
            self._save(_Listing(checksums=checksums | {name: [checksum(old), checksum(new)]}))
            write_atomically(self.folder / name, new)
            self._save(_Listing(source=source, checksums=checksums | {name: [checksum(new)]}))

    def _is_ours(self, name: str) -> bool:
        if not (path := self.folder / name).is_file():
            return False
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        return found in self._listing.checksums.get(name, [])

    def _save(self, listing: _Listing) -> None:
        self._listing = listing
        if listing.checksums:
            write_atomically(self._path, listing.model_dump_json())
        else:
            self._path.unlink(missing_ok=True)

    def _move_aside(self, names: list[str]) -> Path:
        today = time.strftime("%Y-%m-%d")
        places = (self.folder / EDITED / f"{today}_{n}" for n in itertools.count(1))
        place = next(x for x in places if not any((x / name).exists() for name in names))
        for name in names:
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).rename(place / name)
        return place
