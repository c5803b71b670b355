"""Changing the settings of this process."""

import gc
import os
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from importlib.machinery import PathFinder

from study.support.imports import ROOT


def collect_garbage_rarely() -> None:
    """Collect garbage rarely, as at Python's default rate it takes a third of our imports."""
    gc.set_threshold(100_000, 20, 100)


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause garbage collection, which would search many new objects for cycles again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def switching_threads_often() -> Iterator[None]:
    """Let a waiting thread run sooner. Beside a busy one, each system call would cost it 5 ms."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(2e-4)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


@cache
def let_forks_be_terminated() -> None:
    """Unblock SIGTERM in forks, as a SLURM job of ours blocks it. A user's `Pool` needs it."""
    unblock = partial(signal.pthread_sigmask, signal.SIG_UNBLOCK, {signal.SIGTERM})
    os.register_at_fork(after_in_child=unblock)


def search_path() -> list[str]:
    """Return the folders in which this process finds modules. A notebook may have added some."""
    return [os.path.abspath(folder) for folder in sys.path]


def python_path() -> str:
    """Return a child's PYTHONPATH, with our folder last unless the user's holds another `study`."""
    given = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
    other = PathFinder.find_spec("study", given)
    return os.pathsep.join([str(ROOT), *given] if other and other.origin else [*given, str(ROOT)])


def extend_search_path(folders: Iterable[str]) -> None:
    """Add the driver's folders to the end of a worker's search path."""
    sys.path += [folder for folder in folders if folder not in sys.path]


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set variables for a while. `patch.dict` would also undo what the body sets."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.update(before)
        for name in values.keys() - before.keys():
            os.environ.pop(name, None)
