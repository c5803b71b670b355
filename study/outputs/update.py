"""Writing the tables, the report and MLflow's runs from the records."""

import json
import re
import shlex
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from study.outputs.run_summary import RunSummary
from study.outputs.stale import note_stale_outputs, warn_of_stale_evaluations
from study.report.analysis import Analysis
from study.report.cell_tables import cell_tables
from study.report.scope import Scope
from study.report.views import WHOLE_STUDY, Request
from study.results.by_trial.tables import rows_frame, to_csv
from study.results.index import Index
from study.results.results import Results
from study.settings.trials import digest
from study.store import migrate
from study.store.cache import Cache
from study.store.manifest import Manifest
from study.store.output_files import Files, OutputFiles
from study.support.display import Display
from study.tracking.target import RunsPage
from study.tracking.tracker import Tracker

if TYPE_CHECKING:  # matplotlib is imported only to draw, and an interrupted run draws nothing.
    from study.report.figures.common.theme import Theme

_SUMMARY = ".closing"  # the file of the `RunSummary`
Warn = Callable[[str], object]


def write_tables(
    results: Results, whole: Analysis | None = None, warn: Warn = warnings.warn
) -> None:
    """Write the tables of the whole study, whatever view its report takes."""
    mode = results.manifest.search and results.manifest.search.mode
    tables = {
        "results.csv": results.table,
        "candidates.csv": results.candidates if mode in ("tune", "capacity") else None,
        "flips.csv": rows_frame([a.flips_row() for a in results.search_summaries])
        if mode == "frontier"
        else None,
        "snapshots.csv": results.snapshots if len(results.snapshots) else None,
        "categories.csv": results.categories if len(results.categories) else None,
        "members.csv": results.members if len(results.members) else None,
    }
    files: Files = {
        **{name: None if table is None else to_csv(table) for name, table in tables.items()},
        "study_file.yaml": _study_file(results.manifest),
        "curves.parquet": results.curves.to_parquet(index=False),
        **cell_tables(whole or Analysis(Scope.of(results))),
    }
    OutputFiles(results.path, "tables").replace(files, warn, results.digest)


def _study_file(manifest: Manifest) -> str | None:
    """Return the text of the study's file, below a comment with the overrides that it ran with."""
    if not manifest.study_file:
        return None
    overrides = dict.fromkeys([*manifest.overrides, f"name={manifest.name}"])
    heading = f"This study ran with the overrides: {shlex.join(overrides)}"
    return "".join(f"# {line}\n" for line in heading.splitlines()) + manifest.study_file


def write_report(
    analysis: Analysis,
    path: Path,
    theme: "Theme | None" = None,
    runs: RunsPage | None = None,
    source: str = "",
    warn: Warn = warnings.warn,
    anew: bool = False,
) -> None:
    from study.report.figures.cached import render_changed
    from study.report.figures.catalog import figure_files
    from study.report.figures.common.theme import Theme
    from study.report.web.page import render_page

    figures = render_changed(analysis, theme or Theme(), Cache(path, "figures", anew))
    files: Files = {
        **dict.fromkeys(migrate.figures_without_checksums(path)),
        **figure_files(figures),
        "report.html": render_page(analysis, figures, runs),
        _SUMMARY: RunSummary.of(analysis).model_dump_json(),
    }
    OutputFiles(path, "report").replace(files, warn, source)
    (path / migrate.FIGURE_LIST).unlink(missing_ok=True)


def relink_report(path: Path, runs: RunsPage) -> None:
    """Point a report's links at the study's experiment, unless they lead to another server."""
    start = f'"mlflow":{{"address":{json.dumps(runs.address)},"experiment":"'.encode()
    old, new = re.compile(re.escape(start) + rb"\d+"), start + runs.experiment.encode()
    OutputFiles(path, "report").amend("report.html", lambda html: old.sub(lambda _: new, html))


def update_outputs(
    index: Index,
    tracker: Tracker,
    display: Display,
    request: Request = WHOLE_STUDY,
    theme: "Theme | None" = None,
    anew: bool = False,
) -> Results:
    """Write the outputs that differ from what the records give, or all of them if `anew`."""
    results, path = Results(index.folder, index), index.folder.path
    index.save()
    whole = cache(lambda: Analysis(Scope.of(results)))
    view = None if request == WHOLE_STUDY else Analysis(whole().scope, request)
    with display.console.status("Writing the report"):
        if anew or not OutputFiles(path, "tables").holds(results.digest):
            write_tables(results, whole(), display.warn)
        runs = tracker.page()
        source = f"{results.digest} {digest(repr((request, theme, runs)))}"
        if anew or not OutputFiles(path, "report").holds(source):
            write_report(view or whole(), path, theme, runs, source, display.warn, anew)
        results.records.save_caches()
    note_stale_outputs(path, results.digest, display)
    summary = RunSummary.model_validate_json((path / _SUMMARY).read_bytes())
    with display.console.status("Updating MLflow"):
        problem = tracker.sync(results, whole().findings if view else summary.findings)
    summary.show(path, tracker.target, display)
    warn_of_stale_evaluations(results, display)
    if problem:
        target = tracker.target
        server = f" --tracking-uri {display.quoted(target)}" if target.remote else ""
        display.warn(
            f"{problem.message(target)} No result is lost: "
            f"`capacity-study report {display.quoted(path)}{server}` brings it up to date"
        )
    return results
