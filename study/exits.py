"""How a program of ours ends."""

import io
import signal
import sys
from collections.abc import Callable

from study.environment import collect_garbage_rarely
from study.errors import StudyError
from study.secrets import redact

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def with_exit_codes(program: Callable[[], object]) -> None:
    collect_garbage_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):  # An ASCII terminal must not end a study.
        sys.stdout.reconfigure(errors="backslashreplace")
    # A scheduler's SIGTERM, or a closed terminal, ends a study as tidily as Ctrl-C does.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:  # nohup's choice stands
            signal.signal(stop, signal.default_int_handler)
    try:
        program()
    except StudyError as error:
        print(f"error: {redact(' '.join(str(error).splitlines()))}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except OSError as error:
        print(
            f"error: {redact(str(error))}. Finished trials are kept; mend this and run it again",
            file=sys.stderr,
        )
        sys.exit(FAILED)
