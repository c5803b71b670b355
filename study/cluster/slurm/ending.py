"""Learning that this job is about to end, and why."""

import os
import signal
from contextlib import suppress
from enum import Enum

from study.cluster.slurm.client import Slurm, SlurmError

NOTICE_SECONDS = 90  # before the time limit, or a third of the limit if that is less
_RETRY_SECONDS, _LONGEST_SECONDS = 60, 3600


class Ending(Enum):
    TIME_LIMIT = "has reached its time limit"
    PREEMPTED = "is preempted"
    REQUEUED = "is put back in the queue"  # by SLURM, which starts it again
    CANCELLED = "is cancelled"


def wait_for_ending(slurm: Slurm) -> Ending:
    """Wait until the time limit is near, or for SIGTERM, which every thread must have blocked."""
    while True:
        seconds: float = _RETRY_SECONDS
        with suppress(SlurmError):
            job = slurm.own_job()  # Its limit may have been changed.
            seconds = job.seconds_left - min(NOTICE_SECONDS, job.limit_seconds / 3)
        if seconds <= 0:
            return Ending.TIME_LIMIT
        if signal.sigtimedwait({signal.SIGTERM}, min(seconds, _LONGEST_SECONDS)):
            return _cause_of_signal(slurm)


def _cause_of_signal(slurm: Slurm) -> Ending:
    with suppress(SlurmError):
        job = slurm.own_job()
        if job.restarts > int(os.environ.get("SLURM_RESTART_COUNT", 0)):
            return Ending.REQUEUED
        if job.reason == "TimeLimit":
            return Ending.TIME_LIMIT
        if job.is_preempted:
            return Ending.PREEMPTED
    return Ending.CANCELLED
