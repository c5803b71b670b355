"""One run of a study, from its checks to its outputs."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from study.results.results import Results
from study.running.executor import Executor
from study.running.understudy import Understudy
from study.running.vetting import vet
from study.settings.study_file import Study
from study.store.folder import Folder
from study.store.mirror import Mirror
from study.support.display import Display
from study.support.errors import StudyError
from study.support.machine import check_platform
from study.tracking.target import Target
from study.tracking.tracker import Tracker


def run_study(
    study: Study,
    root: Path,
    address: str | None,
    tracking_uri: str | None,
    storage: str | None,
    display: Display,
) -> Results:
    check_platform()
    target = Target.of(root, tracking_uri)
    folder = Folder(root / study.name)
    if address:
        from study.running.scheduling.runtime import check_address

        check_address(address)
    with closing(Understudy(study.resources.check_seconds)) as understudy:
        vet(study, understudy, display, folder)
        return _run_vetted(study, folder, understudy, target, address, storage, display)


def _run_vetted(
    study: Study,
    folder: Folder,
    understudy: Understudy,
    target: Target,
    address: str | None,
    storage: str | None,
    display: Display,
) -> Results:
    mirror = Mirror(storage, folder) if storage else None
    with folder.lock(), _mirrored(mirror, display):
        searched = list(study.search.space) if study.search else []
        tracker = Tracker(target, folder, study.name, study.axes + searched, display.warn)
        try:
            Executor(study, folder, tracker, understudy, display).execute(address)
        except KeyboardInterrupt:
            from study.running.outputs import write_tables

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
        from study.running.outputs import publish  # Only now, so that Ray starts sooner.

        return publish(folder, tracker, display)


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
