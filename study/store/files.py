"""Writing a file so that a reader sees it whole, and telling whether it has changed."""

import hashlib
import os
import uuid
from pathlib import Path

_PARTIAL = ".partial"


def write_atomically(path: Path, content: bytes | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{_PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Those that a killed writer has left."""
    for leftover in folder.rglob(f".{'[0-9a-f]' * 32}{_PARTIAL}"):
        leftover.unlink(missing_ok=True)


def checksum(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def sealed(body: bytes) -> bytes:
    """Behind a line with its checksum."""
    return checksum(body).encode() + b"\n" + body


def unsealed(content: bytes) -> bytes | None:
    """None if any byte has changed."""
    line, _, body = content.partition(b"\n")
    return body if line == checksum(body).encode() else None
