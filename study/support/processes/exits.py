"""How our programs end: their signals, error messages and exit codes."""

import atexit
import errno
import gc
import io
import math
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, TextIO

from study.support.errors import Outage, StudyError
from study.support.machine import check_platform
from study.support.privacy.secrets import redact
from study.support.processes.environment import collect_garbage_rarely
from study.support.proxies import exempt_loopback

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
ECHO_SECONDS = 5  # after a signal, in which another counts as the same


class _UnbreakableOutput(io.FileIO):
    """An output that drops what no one reads, as after `| head` or in a closed terminal."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            return len(content)


def _unbreakable(stream: TextIO) -> TextIO:
    """Return the stream in a form that neither a lost reader nor an ASCII terminal can break."""
    if stream not in (sys.__stdout__, sys.__stderr__) or not stream:
        return stream
    raw = io.BufferedWriter(_UnbreakableOutput(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(raw, stream.encoding, "backslashreplace", line_buffering=True)


class _Interrupter:
    """A signal handler that ignores a repeat, as a closed terminal and its shell each send one."""

    last = -math.inf

    def __call__(self, number: int, frame: object) -> None:
        if time.monotonic() - self.last > ECHO_SECONDS:
            self.last = time.monotonic()
            raise KeyboardInterrupt


def with_exit_codes(program: Callable[[], object], prefix: str = "") -> None:
    """Run a program, and turn its errors into an exit code and a line that starts with `prefix`."""
    collect_garbage_rarely()
    sys.stdout, sys.stderr = _unbreakable(sys.stdout), _unbreakable(sys.stderr)
    exempt_loopback()
    atexit.register(gc.freeze)  # Python's last collection would take a second, and free nothing.
    try:
        check_platform()
        # A scheduler's SIGTERM, or a closed terminal, ends a study as tidily as Ctrl-C does.
        interrupter = _Interrupter()
        for stop in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(stop) == signal.SIG_DFL:  # nohup's choice stands
                signal.signal(stop, interrupter)
        program()
    except StudyError as error:
        print(f"{prefix}error: {redact(' '.join(str(error).splitlines()))}", file=sys.stderr)
        sys.exit(FAILED if isinstance(error, Outage) else BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except OSError as error:
        advice = "Finished trials are kept; mend this and run it again"
        print(f"{prefix}error: {redact(str(error))}. {advice}", file=sys.stderr)
        sys.exit(FAILED)
