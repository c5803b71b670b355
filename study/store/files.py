"""Writing files so that a reader sees each whole, and a user's own stay."""

import hashlib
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


def _digest(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def _unchanged(folder: Path) -> set[str]:
    """The files that are as `replace_written` left them. An older listing has only their names."""
    listing = folder / _LISTING
    lines = listing.read_text().splitlines() if listing.exists() else []
    digests = {name: digest for name, _, digest in (line.partition(" ") for line in lines)}
    there = (*folder.glob("*"), *folder.glob("*/*"))  # A listing cannot lead out of the folder.
    listed = {name: x for x in there if (name := x.relative_to(folder).as_posix()) in digests}
    return {name for name, x in listed.items() if digests[name] in ("", _digest(x.read_bytes()))}


def foreign(folder: Path, names: Iterable[str]) -> list[Path]:
    """Those of the files that `replace_written` did not write, or that were edited since."""
    others = (folder / name for name in sorted(set(names) - _unchanged(folder)))
    return [path for path in others if path.exists()]


def replace_written(folder: Path, files: Mapping[str, bytes | str]) -> None:
    """It removes the others that it wrote before, which must not pass for current ones."""
    for name in _unchanged(folder) - files.keys():
        (folder / name).unlink()
    for name, content in files.items():
        write_atomically(folder / name, content)
    write_atomically(folder / _LISTING, "".join(f"{k} {_digest(x)}\n" for k, x in files.items()))
