"""What `study` exports."""

import os
from pathlib import Path

from study.results.results import Results
from study.running.evaluate import evaluate
from study.running.run import run_study
from study.settings.study_file import Overrides, Source, read_study
from study.store.folder import Folder
from study.support.display import Display

__all__ = ["Results", "evaluate", "load", "run"]

PathLike = str | os.PathLike[str]


def run(
    study: Source = "quickstart",
    overrides: Overrides = (),
    *,
    out: PathLike = "results",
    address: str | None = None,
    tracking_uri: str | None = None,
    storage: str | None = None,
    quiet: bool = False,
) -> Results:
    """Runs the trials that have no record, writes the outputs, and returns the results.

    `study` is a path, a shipped study's name, or a dict with a study file's keys. `overrides` is a
    dict by dotted name, or a list of "key=value". Bad input raises `StudyError`; a trial that
    crashes does not, and has the verdict "failed".
    """
    read = read_study(study, overrides)
    return run_study(read, Path(out), address, tracking_uri, storage, Display(quiet))


def load(path: PathLike) -> Results:
    """The results in a study's folder, such as "results/quickstart". It may still be running."""
    return Results(Folder(Path(path)))
