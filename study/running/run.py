"""Running a study, which `run_study` shows from top to bottom."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from study.outputs.interrupts import tidy_on_error
from study.preflight.checks import check_study
from study.preflight.code_check import CodeCheck
from study.preflight.costs import Costs
from study.preflight.process import PreflightProcess
from study.results.results import Results
from study.reuse.dropped import DroppedTrials
from study.reuse.finished import FinishedTrials
from study.running.planner import Plan, Planner, map_entries
from study.running.recorder import Recorder
from study.settings.study_file.study import Study
from study.settings.trials import Trial
from study.store.folder import Folder
from study.store.s3_mirror import S3Mirror
from study.support.display import Display
from study.support.machine import check_platform
from study.support.processes.environment import switching_threads_often
from study.support.processes.scratch import delete_abandoned_scratch
from study.tracking.target import Target
from study.tracking.tracker import Tracker

if TYPE_CHECKING:
    from study.scheduling.monitor import WorkerProvider

# These are imported while the last trials leave cores idle. An error shows where they are needed.
_REPORT_MODULES = (
    "study.report.figures.catalog",
    "study.report.web.page",
    "matplotlib.backends.backend_pdf",
    "study.outputs.update",
    "scipy.special",
)


def run_study(
    study: Study,
    root: Path,
    address: str | None,
    tracking_uri: str | None,
    storage: str | None,
    display: Display,
    provider: "WorkerProvider | None" = None,
) -> Results:
    """Run the trials that have no record, and bring the study's outputs up to date.

    They run on the Ray at `address`, or on the workers of `provider`, or else on this machine.
    """
    check_platform()
    target, folder = Target.of(root, tracking_uri), Folder(root / study.name)
    folder.refuse_if_foreign()
    if address:
        from study.scheduling.runtime import check_address

        check_address(address)
    delete_abandoned_scratch(root)
    searched = list(study.search.space) if study.search else []
    tracker = Tracker(target, folder, study.name, study.axes + searched, display.warn)

    with closing(PreflightProcess(study.resources.check_seconds)) as preflight:
        # 1. Check. It comes first, as the files that the user's code reads are part of the ids.
        finished = FinishedTrials(folder, CodeCheck(study, preflight, display).passes)
        study = check_study(study, preflight, display, finished)
        mirrored = (
            S3Mirror(storage, folder).keep_in_sync(display.warn) if storage else nullcontext()
        )

        with folder.lock(), mirrored, tidy_on_error(finished.index, tracker, display):
            # 2. Plan. A grid is one plan, and a search has one for each cell.
            planner = Planner(study, _plans(study, folder), finished, display)
            dropped = DroppedTrials(study, folder, display)
            # A cluster's head tells nothing of its workers' time and memory.
            costs = Costs(study, None if address or provider else preflight, display)
            recorder = Recorder(planner, costs, tracker)

            with folder.restore_manifest_unless(lambda: recorder.began):
                # 3. Follow the plans, reusing records, learners and checkpoints. The rest is due.
                finished.drop_spent_checkpoints()
                due = recorder.take_due_trials()
                dropped.warn_at_start(planner.planned)
                finished.save()
                costs.stop_measuring()  # Measuring a search's later trials would stall workers.
                preflight.close()

                # 4. Schedule them, and 5. record each as it ends. A search plans more meanwhile.
                if due:
                    with recorder.showing_progress():
                        schedule(due, study, recorder, address, provider)
                dropped.warn_at_end(planner.planned)
                preflight.close()  # A search may have started it again.

            # 6. Write the outputs. They are imported late, so that Ray starts sooner.
            from study.outputs.update import update_outputs

            return update_outputs(finished.index, tracker, display)


def _plans(study: Study, folder: Folder) -> list[Plan]:
    if study.search is None:
        return [iter([map_entries((cell.settings for cell in study.cells), study.seeds)])]
    from study.running.search import search_plans

    return search_plans(study, study.search, folder)


def schedule(
    trials: list[Trial],
    study: Study,
    recorder: Recorder,
    address: str | None,
    provider: "WorkerProvider | None",
) -> None:
    """Start or join a Ray, and run the trials and any that become due."""
    from study.scheduling.runtime import connected
    from study.scheduling.tuner import run_trials

    with (
        ThreadPoolExecutor(1, "imports") as importer,
        connected(address, recorder.user_code, provider),
        switching_threads_often(),
    ):
        recorder.near_end = lambda: importer.map(importlib.import_module, _REPORT_MODULES)
        if (
            address or provider
        ):  # Its workers may take minutes to start. Local ones would be held up.
            recorder.tracker.warm_up()
        run_trials(trials, study.resources, recorder, provider)
