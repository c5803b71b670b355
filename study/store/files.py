"""Writing files so that a reader sees each whole, and a user's own stay."""

import os
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

PARTIAL = ".partial"
_LISTING = ".written"  # names the files of a folder that `replace_written` put there


def write_atomically(path: Path, content: bytes | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _written(folder: Path) -> set[str]:
    listing = folder / _LISTING
    return set(listing.read_text().split()) if listing.exists() else set()


def foreign(folder: Path, names: Iterable[str]) -> list[Path]:
    """Those of the files that exist, and that `replace_written` did not write."""
    return [
        folder / name for name in sorted(set(names) - _written(folder)) if (folder / name).exists()
    ]


def replace_written(folder: Path, files: Mapping[str, bytes | str]) -> None:
    """It removes the others that it wrote before, which must not pass for current ones."""
    stale = _written(folder) - files.keys()
    for path in (*folder.glob("*"), *folder.glob("*/*")):  # A listing cannot lead out of it.
        if path.relative_to(folder).as_posix() in stale:
            path.unlink()
    write_atomically(folder / _LISTING, "\n".join(files))
    for name, content in files.items():
        write_atomically(folder / name, content)
