"""Notes that belong to this user on this machine, and that no results folder may hold."""

import os
import tempfile
from pathlib import Path


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "capacity-study")


def read_note(name: str) -> bytes | None:
    path = state_folder() / name
    return path.read_bytes() if os.path.isfile(path) else None


def write_note(name: str, content: bytes) -> None:
    """Write a file that only this user can read. Another process sees it whole or not at all."""
    if read_note(name) == content:
        return
    state_folder().mkdir(0o700, parents=True, exist_ok=True)
    (path := state_folder() / name).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    os.replace(file.name, path)
