"""Leaving a study's folder tidy when a command is cut short."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from study.results.index import Index
from study.results.results import Results
from study.store.output_files import OutputFiles
from study.support.display import Display
from study.support.errors import StudyError
from study.tracking.tracker import Tracker

STALE = "STALE.txt"
# Each group of outputs, with a file that it always has, and what users call it.
_GROUPS = {
    "tables": ("results.csv", "results.csv and the other tables"),
    "report": ("report.html", "report.html and the figures"),
}


@contextmanager
def ending_tidily(index: Index, tracker: Tracker, display: Display) -> Iterator[None]:
    """However its body is cut short, the tables match the records and what is stale is named."""
    try:
        yield
    except BaseException as cause:
        if isinstance(cause, KeyboardInterrupt):
            display.warn("interrupted; finished trials are kept, and the same command resumes")
        try:
            # It may have no manifest yet, or no room. The first error is the one to report.
            with suppress(StudyError, OSError):
                _catch_up(index, display)
        finally:
            tracker.interrupt()
        raise


def _catch_up(index: Index, display: Display) -> None:
    path, current = index.folder.path, None
    index.folder.manifest()  # A study that this release cannot read is left alone.
    try:
        current = (results := Results(index.folder, index)).digest
        index.save()
        if not OutputFiles(path, "tables").holds(current):
            from study.outputs.update import write_tables

            write_tables(results, warn=display.warn)
    finally:  # also after a second Ctrl-C
        stale = [
            called
            for group, (file, called) in _GROUPS.items()
            if (path / file).exists()
            and OutputFiles(path, group).source.partition(" ")[0] != current
        ]
        name_stale(stale, path, display)


def name_stale(stale: list[str], path: Path, display: Display) -> None:
    """In a file too, as the terminal may be gone."""
    text = (
        f"{', and '.join(stale)} are of an earlier run; "
        f"`capacity-study report {display.quoted(path)}` brings them up to date"
    )
    if stale:
        display.warn(text)
    OutputFiles(path, "stale").replace({STALE: f"{text}.\n"} if stale else {}, display.warn)
