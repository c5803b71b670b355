"""Paths as users type them."""

import os
from pathlib import Path


def typed_path(path: str | os.PathLike[str]) -> Path:
    """Return the path with its ~ expanded, which a shell does not do in `--out=~/x`."""
    return Path(os.path.expanduser(path))
