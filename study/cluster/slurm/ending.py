"""Learning that this job is about to end, and why."""

import os
import signal
from contextlib import suppress
from enum import Enum

from study.cluster.slurm.client import Slurm, SlurmError, patiently

NOTICE_SECONDS = 90  # before the time limit, or a third of the limit if that is less
SAVE_SECONDS = 20  # after SIGTERM, as SLURM usually kills a job 30 s later
ASK_SECONDS = 5  # of those, for SLURM to answer
_RETRY_SECONDS, _LONGEST_SECONDS = 60, 3600


class Ending(Enum):
    TIME_LIMIT = "nears its time limit"
    PREEMPTED = "is preempted"
    REQUEUED = "is put back in the queue"  # by SLURM, which starts it again
    CANCELLED = "is cancelled"
    UNKNOWN = "is being ended, and SLURM does not say why"


def wait_for_notice(slurm: Slurm) -> bool:
    """Return False once the time limit is near, or True on SIGTERM, which must be blocked."""
    while True:
        seconds: float = _RETRY_SECONDS
        with suppress(SlurmError):
            job = slurm.own_job()  # Its limit may have been changed.
            seconds = job.seconds_left - min(NOTICE_SECONDS, job.limit_seconds / 3)
        if seconds <= 0:
            return False
        if signal.sigtimedwait({signal.SIGTERM}, min(seconds, _LONGEST_SECONDS)):
            return True


def cause_of_signal(slurm: Slurm) -> Ending:
    try:
        job = patiently(slurm.own_job, ASK_SECONDS)
    except SlurmError:
        return Ending.UNKNOWN
    if job.restarts > int(os.environ.get("SLURM_RESTART_COUNT", 0)):
        return Ending.REQUEUED
    if job.reason == "TimeLimit":
        return Ending.TIME_LIMIT
    return Ending.PREEMPTED if job.is_preempted else Ending.CANCELLED
