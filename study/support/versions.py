"""The versions that a record notes."""

import hashlib
import platform
from functools import cache
from importlib import metadata

from study.support.imports import INTERNAL, ROOT

VERSION = "0.1.0"


@cache
def versions() -> dict[str, str]:
    """`code` is a digest of the source that computes a trial, so it needs no git checkout."""
    code = hashlib.sha256()
    for package in (*INTERNAL, "study/settings", "study/trial"):
        for path in sorted((ROOT / package).rglob("*.py")):
            code.update(path.read_bytes())
    libraries = {name: metadata.version(name) for name in ("torch", "pytorch-lightning", "numpy")}
    ours = {"capacity-study": VERSION, "code": code.hexdigest()[:12]}
    return ours | {"python": platform.python_version()} | libraries
