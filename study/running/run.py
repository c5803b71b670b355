"""One run of a study, from its checks to its outputs."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from study.outputs.interrupts import ending_tidily
from study.preflight.checks import check_study
from study.preflight.code_check import CodeCheck
from study.preflight.process import PreflightProcess
from study.results.results import Results
from study.reuse.finished import FinishedTrials
from study.running.executor import Executor
from study.settings.study_file.study import Study
from study.store.folder import Folder
from study.store.s3_mirror import Mirror
from study.support.display import Display
from study.support.machine import check_platform
from study.support.scratch import sweep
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
    folder.refuse_if_foreign()
    if address:
        from study.scheduling.runtime import check_address

        check_address(address)
    sweep(root)
    preflight = PreflightProcess(study.resources.check_seconds)
    finished_trials = FinishedTrials(folder, CodeCheck(study, preflight, display).passes)
    searched = list(study.search.space) if study.search else []
    tracker = Tracker(target, folder, study.name, study.axes + searched, display.warn)
    with closing(preflight):
        study = check_study(study, preflight, display, finished_trials)
        mirror = Mirror(storage, folder) if storage else None
        with (
            folder.lock(),
            _mirrored(mirror, display),
            ending_tidily(finished_trials.index, tracker, display),
        ):
            Executor(study, finished_trials, tracker, preflight, display).execute(address)
            from study.outputs.update import publish  # Only now, so that Ray starts sooner.

            return publish(finished_trials.index, tracker, display)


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
