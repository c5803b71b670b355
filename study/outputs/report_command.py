"""The `report` command, which writes the outputs anew: in a study's folder, or in the user's."""

import os
from collections.abc import Sequence
from pathlib import Path

from study.outputs.interrupts import tidy_on_error
from study.outputs.update import update_outputs
from study.report.analysis import Analysis
from study.report.cell_tables import cell_tables
from study.report.figures.catalog import figure_files, render
from study.report.figures.common.theme import Theme
from study.report.scope import Scope
from study.report.views import WHOLE_STUDY, Request
from study.report.web.page import render_page
from study.results.results import Results
from study.reuse.finished import FinishedTrials, describe_damage
from study.store.folder import MANIFEST, Folder
from study.store.output_files import OutputFiles
from study.support import wording
from study.support.display import Display
from study.support.errors import StudyError
from study.tracking.target import Target, results_root
from study.tracking.tracker import Tracker

_VIEW = ".view"  # says what the folder's report shows


def rebuild(
    path: Path,
    display: Display,
    request: Request = WHOLE_STUDY,
    theme: Theme | None = None,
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


def _describe_view(paths: Sequence[Path], to: Path, analysis: Analysis, request: Request) -> str:
    """Name the view, and each study by its path, as two roots may hold studies of one name."""
    studies = ", ".join(os.path.relpath(path.resolve(), to.resolve()) for path in paths)
    axes = [f"{flag} {key}" for flag, key in (("--x", request.x), ("--y", request.y)) if key]
    held = [f"--where {key}={value}" for key, value in sorted(analysis.where.items())]
    return " ".join([studies, *axes, *held])


def export(
    paths: Sequence[Path], to: Path, request: Request, theme: Theme, display: Display
) -> Scope:
    """Write one report of these studies, which are left alone and may still be running."""
    if (to / MANIFEST).exists():
        raise StudyError(f"--to: {to} is a study's own folder; name another")
    if any(path.exists() and not path.is_dir() for path in (to, *to.parents)):
        raise StudyError(f"--to: {to} cannot be a folder, as a file is in its way")
    analysis = Analysis(Scope.joint([Results(Folder(path)) for path in paths]), request)
    view = _describe_view(paths, to, analysis, request)
    if (to / _VIEW).exists() and (earlier := (to / _VIEW).read_text("utf-8")) != view:
        raise StudyError(
            f"--to: {to} holds the report of {earlier}; delete it, or name another folder"
        )
    with display.console.status("Writing the report"):
        figures = render(analysis, theme)
        files: dict[str, bytes | str] = {_VIEW: view, "report.html": render_page(analysis, figures)}
        files |= figure_files(figures)
        files |= {name: text for name, text in cell_tables(analysis).items() if text}
        if taken := (written := OutputFiles(to, "export")).foreign(files):
            raise StudyError(
                f"--to: {to / taken[0]} was edited, or not written by `report`; move it, or name "
                "another folder"
            )
        written.replace(files, display.warn)
    for finding in analysis.findings:
        display.paragraph(finding)
    display.say()
    display.say(f"Report   {to / 'report.html'}")
    display.say(f"Table    {to / 'summary.csv'}")
    display.say(f"Figures  {to / 'figures'}")
    for caveat in analysis.scope.caveats:
        display.warn(caveat)
    return analysis.scope
