"""Leaving a study's folder tidy when a command is cut short."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from study.outputs.stale import note_stale_outputs
from study.results.index import Index
from study.results.results import Results
from study.store.output_files import OutputFiles
from study.support.display import Display
from study.support.errors import StudyError
from study.tracking.tracker import Tracker


@contextmanager
def tidy_on_error(index: Index, tracker: Tracker, display: Display) -> Iterator[None]:
    """Write the tables and name the stale outputs, if the body fails or is interrupted."""
    try:
        yield
    except BaseException as cause:
        if isinstance(cause, KeyboardInterrupt):
            display.say_interrupted()
        try:
            # There may be no manifest yet, or no room. The first error is the one to report.
            with suppress(StudyError, OSError):
                _update_tables(index, display)
        finally:
            tracker.interrupt()
        raise


def _update_tables(index: Index, display: Display) -> None:
    path, digest = index.folder.path, None
    index.folder.manifest()  # A study that this release cannot read is left alone.
    try:
        digest = (results := Results(index.folder, index)).digest
        index.save()
        if not OutputFiles(path, "tables").holds(digest):
            from study.outputs.update import write_tables

            write_tables(results, warn=display.warn)
    finally:  # also after a second Ctrl-C
        note_stale_outputs(path, digest, display)
