"""What the commands do, and what `study` exports."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from study.display import Display
from study.errors import StudyError
from study.execution import Executor
from study.outputs import publish, write_tables
from study.report.views import Request
from study.results.results import Results
from study.settings.study_file import Overrides, Source, Study, read_study
from study.store.folder import Folder
from study.store.mirror import Mirror
from study.tracking.target import Target
from study.tracking.tracker import Tracker
from study.vetting import vet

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


def run_study(
    study: Study,
    root: Path,
    address: str | None,
    tracking_uri: str | None,
    storage: str | None,
    display: Display,
) -> Results:
    target = Target.of(root, tracking_uri)
    folder = Folder(root / study.name)
    if address:
        from study.scheduling.runtime import check_address

        check_address(address)
    vet(study)
    mirror = Mirror(storage, folder) if storage else None
    with folder.lock(), _mirrored(mirror, display):
        searched = list(study.search.space) if study.search else []
        tracker = Tracker(target, folder, study.name, study.axes + searched)
        try:
            Executor(study, folder, tracker, display).execute(address)
        except KeyboardInterrupt:
            tracker.interrupt()
            with suppress(StudyError):  # It may not have had a manifest yet.
                write_tables(Results(folder))
            if (folder.path / "report.html").exists():
                display.warn(
                    "report.html and the figures are of an earlier run; `report` redraws them"
                )
            display.warn("interrupted; finished trials are kept, and the same command resumes")
            raise
        except BaseException:
            tracker.interrupt()
            raise
        return publish(folder, tracker, display, Request())


@contextmanager
def _mirrored(mirror: Mirror | None, display: Display) -> Iterator[None]:
    try:
        with mirror.following() if mirror else nullcontext():
            yield
    finally:
        if mirror and mirror.problem:
            display.warn(
                f"{mirror.uri} is behind ({mirror.problem}). The results folder is whole, and the "
                "same command sends the rest"
            )


def load(path: PathLike) -> Results:
    """The results in a study's folder, such as "results/quickstart". It may still be running."""
    return Results(Folder(Path(path)))


def report(path: Path, request: Request, tracking_uri: str | None, display: Display) -> Results:
    folder = Folder(path)
    manifest = folder.manifest()
    target = Target.of(path.parent if path.name not in ("", "..") else path / "..", tracking_uri)
    with folder.lock():
        return publish(
            folder, Tracker(target, folder, manifest.name, manifest.varied), display, request
        )
