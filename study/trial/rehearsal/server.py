"""The program that stands in for a worker before a study starts, to try and to measure trials.

Its input holds pickled requests, and it answers each with a pickled result. Its standard error gets
all that the user's code prints.
"""

import os
import pickle
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from study.support.errors import StudyError
from study.support.privacy.secrets import one_line
from study.support.processes.environment import (
    collect_garbage_rarely,
    extend_search_path,
    let_forks_be_terminated,
)
from study.trial.rehearsal.profiling import profile
from study.trial.rehearsal.reproduction import computes_the_same, trains_the_same
from study.trial.rehearsal.short_trial import can_finish, count_or_refusal, fingerprint, rehearse
from study.trial.user_code.file_reads import FilesRead, watch_reads


def _rehearse(*arguments: Any) -> list[str] | str:
    try:
        return rehearse(*arguments)
    except StudyError as refusal:
        return str(refusal)


def _result_or_error(work: Callable[..., object], *arguments: Any) -> object:
    try:
        return work(*arguments)
    except Exception as error:
        return one_line(error)


_READS = FilesRead()
REQUESTS: dict[str, Callable[..., object]] = {
    "rehearse": _rehearse,
    "fingerprint": fingerprint,
    "profile": partial(_result_or_error, profile),
    "reads": lambda trial, named: _READS.paths(named),
    "can_finish": can_finish,
    "count_parameters": count_or_refusal,
    "computes_the_same": partial(_result_or_error, computes_the_same),
    "trains_the_same": partial(_result_or_error, trains_the_same),
}


def main() -> None:
    collect_garbage_rarely()
    let_forks_be_terminated()
    answers, questions = os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(0), "rb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    extend_search_path(sys.argv[1:])

    def send(result: object) -> None:
        pickle.dump(result, answers)
        answers.flush()

    send("ready")
    with watch_reads(_READS):
        while questions.peek():
            work, arguments = pickle.load(questions)
            send(REQUESTS[work](*arguments))


if __name__ == "__main__":
    main()
