"""The `ui` command: brings MLflow up to date with a results folder, then serves it."""

from pathlib import Path

from study.display import Display
from study.errors import StudyError
from study.report.analysis import Analysis
from study.report.views import Request
from study.results.results import Results
from study.store.folder import MANIFEST, Folder, studies_in
from study.tracking.target import Target
from study.tracking.tracker import Tracker
from study.tracking.ui import HOST, check_port, serving


def browse(root: Path, port: int, display: Display) -> None:
    if (root / MANIFEST).exists():  # one study's folder was named
        root = root.resolve().parent
    if not (folders := studies_in(root)):
        raise StudyError(f"{root}: holds no study; run one first, or name its results folder")
    check_port(port)
    target = Target(root)
    display.say("Starting MLflow")
    for folder in folders:
        try:
            _catch_up(folder, target, display)
        except StudyError as error:  # such as a study that is running, and logs by itself
            display.say(f"Shown as it stands: {error}")
    with serving(target, port) as server:
        display.say(f"Open http://{HOST}:{port}/#/experiments (Ctrl-C stops the server)")
        server.wait()
    raise StudyError("the MLflow server stopped by itself")


def _catch_up(folder: Folder, target: Target, display: Display) -> None:
    with folder.lock():
        results = Results(folder)
        tracker = Tracker(target, folder, results.name, results.manifest.axes)
        if problem := tracker.sync(results, Analysis(results, Request()).findings):
            display.warn(f"{folder.path}: MLflow could not be brought up to date: {problem}")
