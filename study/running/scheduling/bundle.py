"""The code that travels to a cluster."""

import shutil
from pathlib import Path

from study.support.imports import INTERNAL, ROOT


def copy_code(target: Path) -> None:
    """Our packages as they run here, so that a cluster computes what this machine would."""
    for package in ("study", *INTERNAL):
        shutil.copytree(ROOT / package, target / package, ignore=shutil.ignore_patterns("*.pyc"))
