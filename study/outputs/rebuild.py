"""The `report` command, which writes every output of a study anew from its records."""

from pathlib import Path
from typing import TYPE_CHECKING

from study.outputs.interrupts import tidy_on_error
from study.outputs.update import update_outputs
from study.report.views import WHOLE_STUDY, Request
from study.results.results import Results
from study.reuse.finished import FinishedTrials, describe_damage
from study.store.folder import Folder
from study.support import wording
from study.support.display import Display
from study.tracking.target import Target, results_root
from study.tracking.tracker import Tracker

if TYPE_CHECKING:
    from study.report.figures.common.theme import Theme


def rebuild(
    path: Path,
    display: Display,
    request: Request = WHOLE_STUDY,
    theme: "Theme | None" = None,
    tracking_uri: str | None = None,
) -> Results:
    """Write all the outputs of a study that is not running."""
    folder = Folder(path)
    manifest = folder.manifest()
    target = Target.of(results_root(path, manifest.name), tracking_uri)
    finished = FinishedTrials(folder, anew=True)
    tracker = Tracker(target, folder, manifest.name, manifest.varied, thorough=True)
    with folder.lock(), tidy_on_error(finished.index, tracker, display):
        results = update_outputs(finished.index, tracker, display, request, theme, anew=True)
        if flaws := [x for i in results.records if (x := finished.flaw(i))]:
            trials = wording.counted(len(flaws), "trial")
            display.warn(f"{describe_damage(flaws)}. `run` replaces {trials}")
        finished.index.save()
    return results
