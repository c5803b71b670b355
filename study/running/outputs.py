"""Everything that is rebuilt from the records: tables, figures, the report and MLflow's runs."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table
from rich.text import Text

from study.report import words
from study.report.analysis import Analysis
from study.report.by_cell import cell_tables
from study.report.subject import Subject
from study.report.views import WHOLE, Request
from study.results.causes import CAUSES, CONVERGENCES
from study.results.cells import grouped
from study.results.results import Results
from study.results.tables import frame, to_csv
from study.results.verdicts import VERDICTS
from study.store.files import replace_written, write_atomically
from study.store.folder import Folder
from study.support.display import Display
from study.tracking.target import Target, root_of
from study.tracking.tracker import Tracker

if TYPE_CHECKING:  # matplotlib is imported only to draw, and an interrupted run draws nothing.
    from study.report.look import Look


def write_tables(results: Results, whole: Analysis | None = None) -> None:
    """Always of the whole study, whatever view the report takes."""
    path, mode = results.path, results.manifest.search and results.manifest.search.mode
    write_atomically(path / "results.csv", to_csv(results.table))
    write_atomically(path / "curves.parquet", results.curves.to_parquet(index=False))
    tables = {
        "candidates.csv": results.candidates if mode in ("tune", "capacity") else None,
        "flips.csv": frame([a.flips() for a in results.accounts]) if mode == "frontier" else None,
        "members.csv": results.members if len(results.members) else None,
    }
    texts = {name: None if table is None else to_csv(table) for name, table in tables.items()}
    for name, text in (cell_tables(whole or Analysis(Subject.of(results))) | texts).items():
        if text is None:
            (path / name).unlink(missing_ok=True)
        else:
            write_atomically(path / name, text)


def write_report(
    analysis: Analysis, path: Path, look: "Look | None" = None, tracker: Tracker | None = None
) -> None:
    from study.report.look import Look
    from study.report.page import page
    from study.report.plates import files_of, render

    figures = render(analysis, look or Look())
    replace_written(path / "figures", files_of(figures))
    write_atomically(
        path / "report.html", page(analysis, figures, tracker.page() if tracker else None)
    )


def publish(
    folder: Folder,
    tracker: Tracker,
    display: Display,
    request: Request = WHOLE,
    look: "Look | None" = None,
) -> Results:
    results = Results(folder)
    whole = Analysis(Subject.of(results))
    analysis = whole if request == WHOLE else Analysis(whole.subject, request)
    with display.console.status("Writing the report"):
        write_tables(results, whole)
        write_report(analysis, folder.path, look, tracker)
    with display.console.status("Updating MLflow"):
        problem = tracker.sync(results, whole.findings)
    _close(results, analysis, tracker, display)
    if problem:
        display.warn(
            f"{problem.told(tracker.target)} No result is lost: "
            f"`capacity-study report {display.quoted(results.path)}` brings it up to date"
        )
    return results


def _counts(analysis: Analysis, column: str, names: Iterable[str]) -> Table | None:
    """Learners by family, and by their value in a column. None if none of them has a value."""
    key, cells = analysis.by_family.panel or "learner.family", analysis.cells
    present = [name for name in names if any(cell.counts(column)[name] for cell in cells)]
    table = Table(
        f"{column.capitalize()} by {words.short_label(key)}",
        *present,
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for (value,), group in grouped(cells, [key]).items():
        counts = sum((cell.counts(column) for cell in group), Counter[str]())
        table.add_row(Text(words.value(key, value)), *(str(counts[name]) for name in present))
    return table if present else None


def _close(results: Results, analysis: Analysis, tracker: Tracker, display: Display) -> None:
    display.say()
    for column, names in (("verdict", VERDICTS), ("convergence", CONVERGENCES), ("cause", CAUSES)):
        if table := _counts(analysis, column, names):
            display.console.print(table, "")
    headline, *others = analysis.findings
    display.announce(headline)
    for finding in others:
        display.paragraph(finding)
    display.say()
    display.say(f"Report   {results.path / 'report.html'}")
    display.say(f"Table    {results.path / 'results.csv'}")
    display.say(f"Figures  {results.path / 'figures'}")
    if (results.path / "logs").exists():
        display.say(f"Prints   {results.path / 'logs'}")
    browse = f"capacity-study ui {display.quoted(tracker.target.root)}"
    display.say(f"MLflow   {tracker.target if tracker.target.remote else browse}")
    for caveat in analysis.subject.caveats:
        display.warn(caveat)
    for cause, count in Counter(row["error"] for row in results.failed).most_common(3):
        display.warn(f"{words.counted(count, 'trial')}: {cause} (see {results.path / 'failures'})")


def rebuild(
    path: Path,
    display: Display,
    request: Request = WHOLE,
    look: "Look | None" = None,
    tracking_uri: str | None = None,
) -> Results:
    """Publishes a study that is not running, as the `report` command does."""
    folder = Folder(path)
    manifest = folder.manifest()
    target = Target.of(root_of(path, manifest.name), tracking_uri)
    with folder.lock():
        tracker = Tracker(target, folder, manifest.name, manifest.varied, thorough=True)
        return publish(folder, tracker, display, request, look)
