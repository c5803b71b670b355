"""How a node that is about to end has its stacks saved first, through files in its folder."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

VARIABLE = "CAPACITY_STUDY_DEPARTURE"  # names the folder, on a node that can give notice
_LEAVING, _UNSAVED = "leaving", "unsaved-"


def _file(name: str) -> Path | None:
    return Path(folder, name) if (folder := os.environ.get(VARIABLE)) else None


def node_is_leaving() -> bool:
    return bool((notice := _file(_LEAVING)) and notice.exists())


@contextmanager
def holding_unsaved_work() -> Iterator[None]:
    """Make this worker's node wait for the block before it leaves."""
    if mark := _file(f"{_UNSAVED}{os.getpid()}"):
        mark.touch()
    try:
        yield
    finally:
        if mark:
            mark.unlink(missing_ok=True)


def give_notice(folder: Path, may_wait: Callable[[], bool]) -> None:
    """Tell the node's workers to save, and wait until all have, or no more time is left."""
    (folder / _LEAVING).touch()
    while any(folder.glob(f"{_UNSAVED}*")) and may_wait():
        time.sleep(0.2)
