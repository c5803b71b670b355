"""The versions that a record notes."""

import hashlib
import platform
from functools import cache
from importlib import metadata

from study.support.imports import INTERNAL, ROOT

VERSION = "0.1.0"


@cache
def code_digest() -> str:
    """Return a digest of the source that computes a trial, which needs no git checkout."""
    return _digest_of([*INTERNAL, "study/settings", "study/scores", "study/trial"], [".py"])


@cache
def package_digest() -> str:
    """Return a digest of the source that makes the outputs from the records."""
    return _digest_of(["study"], [".py", ".html", ".js", ".css"])


def _digest_of(packages: list[str], suffixes: list[str]) -> str:
    code = hashlib.sha256()
    for package in packages:
        for path in sorted(x for x in (ROOT / package).rglob("*") if x.suffix in suffixes):
            code.update(path.read_bytes())
    return code.hexdigest()[:12]


@cache
def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("torch", "pytorch-lightning", "numpy")}
    ours = {"capacity-study": VERSION, "code": code_digest()}
    return ours | {"python": platform.python_version()} | libraries


# The source is read as it is imported. After an edit during a run, it is not the code that runs.
code_digest()
package_digest()
