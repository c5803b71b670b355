"""A worker's job, which adds its cores and GPUs to the driver's Ray while they are needed."""

import json
import math
import os
import threading
import time
from contextlib import suppress

from study.cluster.slurm.client import Slurm, own_job_id
from study.cluster.slurm.ending import NOTICE_SECONDS, wait_for_ending
from study.cluster.slurm.submission import Submission
from study.scheduling.own_ray.start import Head, own_worker_node
from study.scheduling.stacks import NODE_GIGABYTES
from study.support import machine
from study.support.processes.exits import with_exit_codes
from study.support.processes.scratch import delete_abandoned_scratch
from study.support.wording import counted

HEAD_SECONDS = 120  # that it waits for a head, between two of the driver's jobs
POLL_SECONDS = 2


def granted_gpus() -> int:
    """Count the job's GPUs. Where it has none, SLURM may leave those of other jobs in view."""
    granted = os.environ.get("SLURM_JOB_GPUS") and os.environ.get("CUDA_VISIBLE_DEVICES")
    return len(granted.split(",")) if granted else 0


def usable_cores(submission: Submission) -> int:
    """Return the job's cores, or fewer if its memory would not hold a stack on each."""
    stacks = max(1, int((machine.gigabytes() - NODE_GIGABYTES) / submission.stack_gigabytes))
    return min(machine.cores(), math.ceil(stacks * submission.cpus))


def _current_head(submission: Submission) -> Head | None:
    with suppress(OSError):  # On NFS, a replaced file can be stale as well as missing.
        return Head(*json.loads(submission.head_file.read_bytes()))
    return None


def _work() -> None:
    submission, slurm, is_ending = Submission.of_this_job(), Slurm(), threading.Event()

    def watch() -> None:
        print(f"Job {own_job_id()} {wait_for_ending(slurm).value}")
        is_ending.set()

    threading.Thread(target=watch, daemon=True).start()
    deadline = time.monotonic() + HEAD_SECONDS
    try:
        while not (head := _current_head(submission)):
            gives_up = time.monotonic() > deadline or submission.exit_code() is not None
            if gives_up or is_ending.wait(POLL_SECONDS):
                return print("No driver is running")
        delete_abandoned_scratch(submission.root)  # of earlier jobs that were killed on this node
        cpus, gpus = usable_cores(submission), granted_gpus()
        if not gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        where = head, slurm.own_address(), own_job_id()
        with own_worker_node(*where, cpus, gpus, submission.has_user_code) as node:
            print(f"Joined with {counted(cpus, 'core')} and {counted(gpus, 'GPU')}")
            while node.is_alive() and _current_head(submission) == head:
                if is_ending.wait(POLL_SECONDS):
                    return node.save_stacks(NOTICE_SECONDS)
    finally:
        if not is_ending.is_set():  # A driver that was killed has left the other jobs behind.
            submission.tidied_jobs(slurm)


def main() -> None:
    with_exit_codes(_work)
