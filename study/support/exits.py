"""How a program of ours ends."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Callable

from study.support.environment import collect_garbage_rarely
from study.support.errors import StudyError
from study.support.machine import check_platform
from study.support.proxies import spare_loopback
from study.support.secrets import redact

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr)


def with_exit_codes(
    program: Callable[[], object], complain: Callable[[str], None] = _to_stderr
) -> None:
    """`complain` shows the line that says why the program failed."""
    collect_garbage_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):  # An ASCII terminal must not end a study.
        sys.stdout.reconfigure(errors="backslashreplace")
    spare_loopback()
    atexit.register(gc.freeze)  # Python's last collection would take a second, and free nothing.
    try:
        check_platform()
        # A scheduler's SIGTERM, or a closed terminal, ends a study as tidily as Ctrl-C does.
        for stop in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(stop) == signal.SIG_DFL:  # nohup's choice stands
                signal.signal(stop, signal.default_int_handler)
        program()
    except StudyError as error:
        complain(f"error: {redact(' '.join(str(error).splitlines()))}")
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except OSError as error:
        complain(
            f"error: {redact(str(error))}. Finished trials are kept; mend this and run it again"
        )
        sys.exit(FAILED)
