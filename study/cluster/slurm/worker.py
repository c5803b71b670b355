"""A worker's job, which adds its cores and GPUs to the driver's Ray while they are needed."""

import json
import math
import os
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

from study.cluster.slurm.client import Slurm, own_job_id, patiently
from study.cluster.slurm.ending import NOTICE_SECONDS, SAVE_SECONDS, wait_for_notice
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


def _is_serving(head: Head) -> bool:
    """Return False once the head is known to be gone. Ray would take a minute to find out."""
    address = urlsplit(f"//{head.address}")
    try:
        socket.create_connection((address.hostname, address.port or 0), POLL_SECONDS).close()
    except OSError as error:
        return not isinstance(error, ConnectionRefusedError)
    return True


class Worker:
    def __init__(self) -> None:
        self.submission, self.slurm = Submission.of_this_job(), Slurm()
        self.has_notice, self.deadline = threading.Event(), math.inf

    def run(self) -> None:
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            if head := self._wait_for_head():
                self._serve(head)
        finally:
            if not self.has_notice.is_set():  # A killed driver leaves the other jobs behind.
                self.submission.clean_up_and_list_jobs(self.slurm)

    def _watch(self) -> None:
        is_signalled = wait_for_notice(self.slurm)
        self.deadline = time.monotonic() + (SAVE_SECONDS if is_signalled else NOTICE_SECONDS)
        self.has_notice.set()

    def _wait_for_head(self) -> Head | None:
        submission, deadline = self.submission, time.monotonic() + HEAD_SECONDS
        while not ((head := _current_head(submission)) and _is_serving(head)):
            gives_up = time.monotonic() > deadline or submission.exit_code() is not None
            if gives_up or self.has_notice.wait(POLL_SECONDS):
                print("No driver is running")
                return None
        return head

    def _serve(self, head: Head) -> None:
        submission = self.submission
        delete_abandoned_scratch(submission.root)  # of earlier jobs that were killed on this node
        cpus, gpus = usable_cores(submission), granted_gpus()
        if not gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        where = head, patiently(self.slurm.own_address, HEAD_SECONDS), own_job_id()
        with own_worker_node(*where, cpus, gpus, submission.has_user_code) as node:
            print(f"Joined with {counted(cpus, 'core')} and {counted(gpus, 'GPU')}")

            def is_needed() -> bool:
                in_time = time.monotonic() < self.deadline
                return in_time and node.is_alive() and _is_serving(head)

            while is_needed():
                if self.has_notice.wait(POLL_SECONDS):
                    return node.save_stacks(is_needed)


def main() -> None:
    with_exit_codes(Worker().run)
