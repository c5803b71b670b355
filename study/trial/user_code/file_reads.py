"""A watch on which files the user's code reads, beyond those in its private copy."""

import json
import os
import re
import sys
import sysconfig
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib.metadata import PathDistribution
from pathlib import Path
from types import FrameType
from typing import Any

from study.settings.trials import Trial
from study.settings.user_files.undeclared import path_digests
from study.support.imports import PACKAGE_FOLDERS
from study.support.paths import COPY_PREFIX, with_original_paths
from study.support.processes.scratch import MARK

_OURS = tuple(f"{folder}/" for folder in PACKAGE_FOLDERS)
_SYSTEM = (
    *("/proc/", "/sys/", "/dev/", "/etc/", f"{sysconfig.get_path('stdlib')}/"),
    *(f"{top}/{name}/" for top in ("/usr", sys.base_prefix) for name in ("lib", "share")),
)
# What these load for the user's code is their own: generated modules, caches and metadata.
_COMPILERS = ("/torch/_inductor/", "/triton/")
_MACHINERY = (*_COMPILERS, "/torch/_dynamo/", "<frozen importlib", "/importlib/metadata/")

_EVENTS = frozenset(("open", "os.listdir", "os.scandir", "sqlite3.connect", "exec", "import"))

Listener = Callable[[str, bool], None]  # hears a path, and whether the file is written
_listeners: list[Listener] = []
_add_audit_hook = cache(sys.addaudithook)  # only once, as a hook cannot be taken away again


class FilesRead:
    """The files that the user's code has read.

    A file that it keeps writing is its output. One that it writes once and then reads is a cache.
    """

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._writes = Counter[str]()

    def __call__(self, path: str, writes: bool) -> None:
        path = with_original_paths(path)
        if writes:
            self._writes[path] += 1
            self._read.discard(path)
        else:
            self._read.add(path)

    def paths(self, named: set[str]) -> set[str]:
        """Return the files that were read, and those of `named` that were not written."""
        read = {path for path in self._read if self._writes[path] <= 1}
        return read | (named - self._writes.keys())


def refusing_unknown_reads(trial: Trial) -> AbstractContextManager[None]:
    """Fail the trial if its code meanwhile reads something that its id does not cover."""
    expected = {path: x for code in trial.user_code for path, x in (code.reads or {}).items()}
    # On another node, a file may lie elsewhere.
    covered = {*expected.values(), *(x.digest for code in trial.user_code for x in code.declared)}
    settled = set[str]()

    def listener(path: str, writes: bool) -> None:
        if (original := with_original_paths(path)) in settled:
            return
        settled.add(original)
        if writes:
            return
        if original in expected:
            if path_digests([original])[original] == expected[original]:
                return
            raise RuntimeError(f"{original} was edited while the study ran; run the study again")
        if original != path or (_is_input(path) and path_digests([path])[path] not in covered):
            advice = "import it at the top" if path.endswith(".py") else "list it under files"
            raise RuntimeError(
                f"your code reads {original}, and did not in its rehearsal, so the trial's id does "
                f"not cover that file; {advice}"
            )

    return watch_reads(listener) if trial.user_code else nullcontext()


def _is_input(path: str) -> bool:
    """Return whether the user's code is reading a file that is no hidden one of some tool."""
    by_the_user = any(
        COPY_PREFIX in frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)
    )
    return by_the_user and os.path.isfile(path) and "/." not in path


@contextmanager
def watch_reads(listener: Listener) -> Iterator[None]:
    """Tell the listener of each file of the user's that Python opens or imports meanwhile."""
    _add_audit_hook(_audit)
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _listeners:
        return
    name, imports = arguments[0], event in ("exec", "import")
    if imports:  # The event "import" names the file of a compiled module.
        name = arguments[1] if event == "import" else getattr(name, "co_filename", None)
    if not isinstance(name, str | bytes | os.PathLike):
        return
    path = os.path.abspath(os.fsdecode(name))
    if not _is_for_the_user(sys._getframe(1), imports) or _is_library(f"{path}/"):
        return
    # A file that is opened to update it, as NumPy opens a memory map, counts as read.
    flags = arguments[2] if event == "open" else os.O_RDONLY
    writes = flags & os.O_ACCMODE == os.O_WRONLY or bool(flags & (os.O_CREAT | os.O_TRUNC))
    # A file that travels lies in the copy, and any other is reached through a link.
    if (writes or os.path.exists(path)) and COPY_PREFIX not in os.path.realpath(path):
        _listeners[-1](path, writes)


def _is_for_the_user(frame: FrameType | None, imports: bool) -> bool:
    """Return whether the user's code asked for a file, and not a library for its own needs."""
    while frame:
        source = frame.f_code.co_filename
        if any(part in source for part in (_COMPILERS if imports else _MACHINERY)):
            return False
        if source.startswith(_OURS):
            return imports  # We import an installed module that a study names.
        if COPY_PREFIX in source or not (source.startswith("<") or _is_library(source)):
            return True
        frame = frame.f_back
    return False


def _is_library(path: str) -> bool:
    """Return whether a file is the system's, ours, a cache's or a published package's."""
    if inner := re.search("/(?:site|dist)-packages/", path):
        top = path[inner.end() :].partition("/")[0]
        return path.startswith(_OURS) or top not in _built_from_source(path[: inner.end()])
    scratch = os.environ.get(MARK)
    if scratch and path.startswith(scratch) and COPY_PREFIX not in path:
        return True
    return path.startswith((*_SYSTEM, *_OURS)) or "/.cache/" in path


@cache
def _built_from_source(packages: str) -> set[str]:
    """Return the top names of the packages there that were installed from a folder or from git."""
    names = set[str]()
    for note in Path(packages).glob("*.dist-info/direct_url.json"):
        origin, package = json.loads(note.read_bytes()), PathDistribution(note.parent)
        editable = origin.get("dir_info", {}).get("editable")  # Then its files lie elsewhere.
        by_conda = "conda" in (package.read_text("INSTALLER") or "")
        if origin.keys() & {"dir_info", "vcs_info"} and not editable and not by_conda:
            names.update(file.parts[0] for file in package.files or ())
    return names
