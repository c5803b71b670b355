"""Paths as users type them."""

import os
from pathlib import Path


def typed_path(path: str | os.PathLike[str]) -> Path:
    """A shell leaves the ~ of `--out=~/x` alone, and Python leaves every one."""
    return Path(os.path.expanduser(path))
