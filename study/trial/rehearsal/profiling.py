"""The time and the memory that a step and a test of a trial take on one core.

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

import numpy as np

from study.settings.estimates import EVAL_CHUNK, Profile, tested_sequences
from study.settings.spec import EvalSpec, Spec
from study.settings.trials import Trial
from study.support.privacy.secrets import one_line
from study.trial.evaluations.measure import measure
from study.trial.host import CPU, tuned_process
from study.trial.phases.descent import Descent
from study.trial.state import State
from study.trial.user_code.environment import user_environment

LIMIT_SECONDS = 20  # for one measurement
TIMED_SECONDS = 0.03  # Quick work is repeated for this long.
FIRST_COUNT, GROWTH = 4, 4  # of sequences
ENOUGH_SECONDS, ENOUGH_GIGABYTES = 0.15, 0.25  # Beyond either, larger counts are extrapolated.

Usage = tuple[float, float]  # seconds and gigabytes


def _prepare(trial: Trial, count: int, trains: bool) -> Callable[[], object]:
    """Return a function that takes a step of training, or else the test, on `count` sequences."""
    changes = {"train.batch_size": count, "data.train_size": None}
    state = State([Spec.of(replace(trial, settings=trial.settings | changes))], CPU)
    if trains:
        return partial(Descent(state, lambda warning: None).step, False)
    return partial(measure, state, replace(EvalSpec.of(trial), sequences=count))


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


def _usage(trial: Trial, trains: bool, sequences: int, at_once: int) -> Usage:
    """Return the seconds for all `sequences`, and the gigabytes for `at_once` of them."""
    before, counts, usages = _peak_gigabytes(), [min(FIRST_COUNT, sequences)], list[Usage]()
    while True:
        seconds = _seconds(_prepare(trial, counts[-1], trains), warm=bool(usages))
        usages.append((seconds, gigabytes := _peak_gigabytes() - before))
        if counts[-1] == sequences:
            return seconds, gigabytes
        if len(counts) > 1 and (seconds > ENOUGH_SECONDS or gigabytes > ENOUGH_GIGABYTES):
            slopes = np.subtract(usages[-1], usages[-2]).clip(0) / (counts[-1] - counts[-2])
            more = slopes * np.subtract((sequences, at_once), counts[-1]).clip(0)
            return seconds + float(more[0]), gigabytes + float(more[1])
        counts.append(min(GROWTH * counts[-1], sequences))


def _usage_within_limit(measure: Callable[[], Usage]) -> Usage | str:
    signal.alarm(LIMIT_SECONDS)
    try:
        with tuned_process(threads=1):
            return measure()
    except (Exception, SystemExit) as error:
        return one_line(error)


def _usage_in_fork(trial: Trial, trains: bool, sequences: int, at_once: int) -> Usage | str:
    measure = partial(_usage, trial, trains, sequences, at_once)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fork:
        try:
            return fork.submit(_usage_within_limit, measure).result()
        except BrokenExecutor:
            return f"it ended its process, or ran for over {LIMIT_SECONDS} seconds"


def profile(trial: Trial, trains: bool) -> Profile | str:
    """Return a trial's profile, or the reason why it could not be measured."""
    batch, sequences = trial.settings["train.batch_size"], tested_sequences(trial.settings)
    with user_environment(trial):  # The code is imported once, and not in every fork.
        step = _usage_in_fork(trial, True, batch, batch) if trains else (0.0, 0.0)
        if isinstance(step, str):
            return step
        test = _usage_in_fork(trial, False, sequences, min(sequences, EVAL_CHUNK))
    return test if isinstance(test, str) else Profile(step[0], test[0], max(step[1], test[1]))
