"""The program that stands in for a worker before a study starts: it tries out and measures trials.

Its input holds pickled requests, and it answers each with a pickled result. Its standard error gets
all that the user's code prints.
"""

import os
import pickle
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from study.support.environment import collect_garbage_rarely, widen_path
from study.support.errors import StudyError
from study.support.secrets import one_line
from study.trial.rehearsal.profiling import profile
from study.trial.rehearsal.reproduction import computes_the_same, trains_the_same
from study.trial.rehearsal.short_trial import can_finish, fingerprint, rehearse
from study.trial.user_code.file_reads import Reads, watching


def _rehearsed(*arguments: Any) -> list[str] | str:
    try:
        return rehearse(*arguments)
    except StudyError as error:
        return str(error)


def _compared(check: Callable[..., bool | None], *arguments: Any) -> bool | str | None:
    try:
        return check(*arguments)
    except Exception as error:
        return one_line(error)


_READS = Reads()
WORK: dict[str, Callable[..., object]] = {
    "rehearse": _rehearsed,
    "fingerprint": fingerprint,
    "profile": profile,
    "reads": lambda trial, named: _READS.paths(named),
    "can_finish": can_finish,
    "computes_the_same": partial(_compared, computes_the_same),
    "trains_the_same": partial(_compared, trains_the_same),
}


def main() -> None:
    answers, questions = os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(0), "rb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    widen_path(sys.argv[1:])

    def answer(result: object) -> None:
        pickle.dump(result, answers)
        answers.flush()

    answer("ready")
    with watching(_READS):
        while questions.peek():
            work, arguments = pickle.load(questions)
            answer(WORK[work](*arguments))


if __name__ == "__main__":
    collect_garbage_rarely()
    main()
