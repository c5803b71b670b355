"""Paths as users type them, and as the private copies of their code have them."""

import os
import re
from pathlib import Path

COPY_PREFIX = "own-code-"  # of a copy's folder, under which each file has its original path


def typed_path(path: str | os.PathLike[str]) -> Path:
    """Return the path with its ~ expanded, which a shell does not do in `--out=~/x`."""
    return Path(os.path.expanduser(path))


def with_original_paths(text: str) -> str:
    """Return a message or a traceback with the paths of any copy turned into the original ones."""
    return re.sub(rf"""(?<![^\s"'(])/[^\s"']*{COPY_PREFIX}\w+(?=/)""", "", text)
