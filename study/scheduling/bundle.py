"""The code that travels to a cluster."""

import shutil
from pathlib import Path

from study.support.imports import INTERNAL, ROOT

ORDER = "order.json.gz"  # what a submitted job is asked to do, which lies beside its code


def close_to_others() -> None:
    """Make a job's folder private, as Ray unpacks it, with the user's files, for all to read."""
    if (ROOT / ORDER).exists():
        ROOT.chmod(0o700)


def copy_code(target: Path) -> None:
    """Our packages as they run here, so that a cluster computes what this machine would."""
    for package in ("study", *INTERNAL):
        shutil.copytree(ROOT / package, target / package, ignore=shutil.ignore_patterns("*.pyc"))
