"""The `report` command: every output of a study anew, from its records alone."""

from pathlib import Path
from typing import TYPE_CHECKING

from study.outputs.interrupts import ending_tidily
from study.outputs.update import publish
from study.report.views import WHOLE, Request
from study.results.results import Results
from study.reuse.finished import FinishedTrials, listed
from study.store.folder import Folder
from study.support import wording
from study.support.display import Display
from study.tracking.target import Target, root_of
from study.tracking.tracker import Tracker

if TYPE_CHECKING:
    from study.report.figures.theme import Theme


def rebuild(
    path: Path,
    display: Display,
    request: Request = WHOLE,
    theme: "Theme | None" = None,
    tracking_uri: str | None = None,
) -> Results:
    """The study must not be running."""
    folder = Folder(path)
    manifest = folder.manifest()
    target = Target.of(root_of(path, manifest.name), tracking_uri)
    finished_trials = FinishedTrials(folder, anew=True)
    tracker = Tracker(target, folder, manifest.name, manifest.varied, thorough=True)
    with folder.lock(), ending_tidily(finished_trials.index, tracker, display):
        results = publish(finished_trials.index, tracker, display, request, theme, anew=True)
        if flaws := [x for i in results.records if (x := finished_trials.flaw(i))]:
            display.warn(f"{listed(flaws)}. `run` replaces {wording.counted(len(flaws), 'trial')}")
        finished_trials.index.save()
    return results
