"""Capturing what the user's code prints on a worker, where nobody would see it."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

KEPT_BYTES = 32_000  # of the start, and as many of the end


@contextmanager
def captured_output() -> Iterator[Callable[[], str]]:
    """Capture stdout and stderr, of compiled code too, and yield a function that reads them."""
    with tempfile.TemporaryFile("a+b", buffering=0) as file, ExitStack() as undo:
        _flush()
        for descriptor in (1, 2):
            undo.callback(os.close, original := os.dup(descriptor))
            undo.callback(os.dup2, original, descriptor)
            os.dup2(file.fileno(), descriptor)
        undo.callback(_flush)
        yield lambda: _start_and_end(file.fileno())


def _start_and_end(descriptor: int) -> str:
    _flush()
    size = os.fstat(descriptor).st_size
    start = os.pread(descriptor, KEPT_BYTES, 0)
    end = os.pread(descriptor, KEPT_BYTES, max(KEPT_BYTES, size - KEPT_BYTES))
    if (left_out := size - len(start) - len(end)) > 0:
        start += f"\n[{left_out:,} bytes are left out]\n".encode()
    return (start + end).decode(errors="replace")


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(ValueError):  # Python's `exit()` closes streams.
            stream.flush()
