"""The command `ui`, which brings MLflow up to date with a results folder and serves it."""

import time
from collections.abc import Callable
from pathlib import Path

from study.outputs.update import relink_report
from study.report.analysis import Analysis
from study.report.scope import Scope
from study.results.results import Results
from study.store.folder import MANIFEST, Folder, studies_in
from study.store.lease import LeaseHeld
from study.support.display import Display
from study.support.errors import StudyError
from study.tracking.sync_errors import diagnose
from study.tracking.target import HOST, Target, results_root
from study.tracking.tracker import Tracker
from study.tracking.ui import check_port, mlflow_server, runs_link
from study.tracking.working_copy import safely_opened

SAVE_SECONDS = 2  # between looks at whether the user has changed a working copy of mlflow.db
_MODE = 'If MLflow turns to its GenAI mode, click "Model training" at the top left. It remembers.'


def serve_ui(root: Path, port: int, display: Display) -> None:
    if (root / MANIFEST).exists():  # one study's folder was named
        root = results_root(root, Folder(root).manifest().name)
    if not (folders := studies_in(root)):
        raise StudyError(f"{root}: holds no study; run one first, or name its results folder")
    check_port(port)
    display.say("Starting MLflow")
    try:
        with safely_opened(Target(root)) as (target, save):
            _serve(target, save, folders, port, display)
    except LeaseHeld as error:
        cause, remedy = diagnose(error, Target(root))
        raise StudyError(f"MLflow cannot open {Target(root)}: {cause}.{remedy}") from None
    raise StudyError("the MLflow server stopped by itself")


def _serve(
    target: Target, save: Callable[[], None], folders: list[Folder], port: int, display: Display
) -> None:
    from study.tracking.experiment import check_database

    check_database(target)
    links = []
    for folder in folders:
        try:
            manifest = folder.manifest()
            tracker = Tracker(target, folder, manifest.name, manifest.varied, thorough=True)
            links.append(f"{manifest.name}: {runs_link(port, tracker.experiment_id)}")
            _sync_study(folder, tracker, display)
        except StudyError as error:  # such as a study that is running, and logs by itself
            display.say(f"Shown as it stands: {error}")
    with mlflow_server(target, port) as server:
        display.say("\n".join([*links, _MODE, f"Serving on http://{HOST}:{port}; Ctrl-C stops it"]))
        while server.poll() is None:
            save()
            time.sleep(SAVE_SECONDS)


def _sync_study(folder: Folder, tracker: Tracker, display: Display) -> None:
    with folder.lock():
        if runs := tracker.page():
            relink_report(folder.path, runs)
        results = Results(folder)
        if problem := tracker.sync(results, Analysis(Scope.of(results)).findings):
            display.warn(f"{folder.path}: MLflow could not be brought up to date: {problem.cause}")
