"""The folder of code that is uploaded to a cluster."""

import shutil
from pathlib import Path

from study.support.imports import INTERNAL, ROOT

REQUEST_FILE = "request.json.gz"  # beside the code of a submitted job: what it is asked to do


def make_job_folder_private() -> None:
    """Hide a job's folder, which holds the user's files. Ray unpacks it for all to read."""
    if (ROOT / REQUEST_FILE).exists():
        ROOT.chmod(0o700)


def copy_code(target: Path) -> None:
    """Copy our packages as they run here, so that a cluster computes what this machine would."""
    for package in ("study", *INTERNAL):
        shutil.copytree(ROOT / package, target / package, ignore=shutil.ignore_patterns("*.pyc"))
