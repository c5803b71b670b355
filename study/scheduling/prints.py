"""Keeping what the user's code prints on a worker, where nobody would see it."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

KEPT_BYTES = 32_000  # of the start, and as many of the end


@contextmanager
def captured() -> Iterator[Callable[[], str]]:
    """Gives a function for the text so far. It takes in what compiled code prints too."""
    with tempfile.TemporaryFile("a+b", buffering=0) as file:

        def text() -> str:
            _flush()
            size = os.fstat(file.fileno()).st_size
            start = os.pread(file.fileno(), KEPT_BYTES, 0)
            end = os.pread(file.fileno(), KEPT_BYTES, max(KEPT_BYTES, size - KEPT_BYTES))
            left_out = size - len(start) - len(end)
            gap = f"\n[{left_out:,} bytes are left out]\n".encode() * (left_out > 0)
            return (start + gap + end).decode(errors="replace")

        _flush()
        before = {number: os.dup(number) for number in (1, 2)}
        for number in before:
            os.dup2(file.fileno(), number)
        try:
            yield text
        finally:
            _flush()
            for number, saved in before.items():
                os.dup2(saved, number)
                os.close(saved)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(ValueError):  # Python's `exit()` closes streams.
            stream.flush()
