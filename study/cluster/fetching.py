"""The command `fetch`, and its sources. Each source returns the number of records it brought."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from study.cluster.fetch_job import stored_files
from study.reuse.dropped import dropped_warning, finished_ids
from study.store.folder import MANIFEST, Folder
from study.store.s3_mirror import S3Mirror
from study.support import wording
from study.support.display import Display
from study.support.errors import StudyError


def fetch(path: Path, source: Callable[[Folder], int], display: Display) -> int:
    """Bring the files that the folder lacks, write its outputs, and return an exit code."""
    from study.outputs.report_command import rebuild

    folder = Folder(path)
    folder.refuse_if_foreign()
    before = finished_ids(folder, folder.earlier_entries())
    display.say(f"Fetched {wording.counted(source(folder), 'new record')}")
    if left := before - finished_ids(folder, folder.earlier_entries()):
        display.warn(dropped_warning(len(left), folder))
    return 1 if rebuild(path, display).failed else 0


def from_bucket(folder: Folder, storage: str) -> int:
    if MANIFEST not in (mirror := S3Mirror(storage, folder)).names:
        raise StudyError(f"{folder.path.name}: {storage} holds no such study")
    with folder.lock():
        return mirror.pull()


def from_folder(folder: Folder, source: Path) -> int:
    if not (source / MANIFEST).exists():
        raise StudyError(f"{source}: holds no results yet")

    def lacking() -> Iterator[tuple[str, bytes]]:
        held = folder.complete_files(final=True)
        for name in (name for name in stored_files(source) if name not in held):
            with suppress(FileNotFoundError):  # A record has replaced a failure meanwhile.
                yield name, (source / name).read_bytes()

    with folder.lock():
        return 0 if source.samefile(folder.path) else folder.receive(lacking())
