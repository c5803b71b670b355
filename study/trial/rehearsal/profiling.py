"""Measuring a step and a test of a trial, for time and memory, on one core.

Each measurement runs in a fork, so that it has a peak of memory of its own and can be cut short.
"""

import multiprocessing
import resource
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace
from functools import partial

from study.settings.estimates import EVAL_CHUNK, Profile, tested_sequences
from study.settings.spec import EvalSpec, Spec
from study.settings.trials import Trial
from study.support.secrets import one_line
from study.trial import host
from study.trial.devices import CPU
from study.trial.evaluations.measure import measure
from study.trial.phases.descent import Descent
from study.trial.state import State
from study.trial.user_code import loading

LIMIT_SECONDS = 20  # for one measurement
TIMED_SECONDS = 0.03  # Quick work is repeated for this long.
FIRST_COUNT, GROWTH = 4, 4  # of sequences
ENOUGH_SECONDS, ENOUGH_GIGABYTES = 0.15, 0.25  # Beyond either, larger counts are extrapolated.

Work = Callable[[Trial, int], Callable[[], object]]  # readies the work for that many sequences
Usage = tuple[float, float]  # seconds and gigabytes


def _state(trial: Trial, batch_size: int) -> State:
    changes = {"train.batch_size": batch_size, "data.train_size": None}
    return State([Spec.of(replace(trial, settings=trial.settings | changes))], CPU)


def _step(trial: Trial, count: int) -> Callable[[], object]:
    return partial(Descent(_state(trial, count), lambda warning: None).step, False)


def _test(trial: Trial, count: int) -> Callable[[], object]:
    return partial(measure, _state(trial, count), replace(EvalSpec.of(trial), sequences=count))


def _peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def _seconds(once: Callable[[], object], warm: bool) -> float:
    if not warm:  # A process's first call is slower.
        once()
    began, times = time.process_time(), 0
    while (spent := time.process_time() - began) < TIMED_SECONDS:
        once()
        times += 1
    return spent / times


def _scaled(work: Work, trial: Trial, sequences: int, at_once: int) -> Usage:
    """The seconds for all `sequences`, and the gigabytes for `at_once` of them."""
    before, counts, usages = _peak_gigabytes(), [min(FIRST_COUNT, sequences)], list[Usage]()
    while True:
        seconds = _seconds(work(trial, counts[-1]), warm=bool(usages))
        usages.append((seconds, _peak_gigabytes() - before))
        enough = usages[-1][0] > ENOUGH_SECONDS or usages[-1][1] > ENOUGH_GIGABYTES
        if counts[-1] == sequences or (enough and len(counts) > 1):
            break
        counts.append(min(GROWTH * counts[-1], sequences))

    def extended(which: int, count: int) -> float:
        last = usages[-1][which]
        if count <= counts[-1]:
            return last
        slope = max(0, last - usages[-2][which]) / (counts[-1] - counts[-2])
        return last + slope * (count - counts[-1])

    return extended(0, sequences), extended(1, at_once)


def _guarded(work: Work, trial: Trial, sequences: int, at_once: int) -> Usage | str:
    signal.alarm(LIMIT_SECONDS)
    try:
        with host.tuned_process(threads=1):
            return _scaled(work, trial, sequences, at_once)
    except (Exception, SystemExit) as error:
        return one_line(error)


def _forked(work: Work, trial: Trial, sequences: int, at_once: int) -> Usage | str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fork:
        try:
            return fork.submit(_guarded, work, trial, sequences, at_once).result()
        except BrokenExecutor:
            return f"it ended its process, or ran for over {LIMIT_SECONDS} seconds"


def profile(trial: Trial, trains: bool) -> Profile | str:
    """Text says why the trial could not be measured."""
    try:
        with loading.user_environment(trial):  # The code is imported once, and not in every fork.
            return _profile(trial, trains)
    except Exception as error:
        return one_line(error)


def _profile(trial: Trial, trains: bool) -> Profile | str:
    batch, sequences = trial.settings["train.batch_size"], tested_sequences(trial.settings)
    step = _forked(_step, trial, batch, batch) if trains else (0.0, 0.0)
    if isinstance(step, str):
        return step
    if isinstance(test := _forked(_test, trial, sequences, min(sequences, EVAL_CHUNK)), str):
        return test
    return Profile(step[0], test[0], max(step[1], test[1]))
