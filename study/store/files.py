"""Atomic writes, and checksums that tell whether a file has changed."""

import hashlib
import os
import uuid
from pathlib import Path

_PARTIAL = ".partial"


def write_atomically(path: Path, content: bytes | str | list[bytes], mode: int = 0o666) -> None:
    """Write a file, whose content may come in parts. The umask narrows `mode`."""
    content = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{_PARTIAL}")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines(content if isinstance(content, list) else [content])
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Delete the unfinished files that a killed writer has left."""
    for leftover in folder.rglob(f".{'[0-9a-f]' * 32}{_PARTIAL}"):
        leftover.unlink(missing_ok=True)


def checksum(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def prepend_checksum(body: bytes) -> bytes:
    return checksum(body).encode() + b"\n" + body


def strip_checksum(content: bytes) -> bytes | None:
    """Return what follows the line with the checksum, or None if any byte has changed."""
    line, _, body = content.partition(b"\n")
    return body if line == checksum(body).encode() else None
