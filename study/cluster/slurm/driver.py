"""The driver's job, which runs the study on a Ray of its own, and queues its own successor."""

import os
import signal
import threading
import traceback
from contextlib import suppress

from study.cluster.job import STATUS_MARK, print_status
from study.cluster.request import JobRequest
from study.cluster.slurm.client import Slurm, SlurmError, own_job_id, patiently
from study.cluster.slurm.ending import (
    ASK_SECONDS,
    SAVE_SECONDS,
    Ending,
    cause_of_signal,
    wait_for_notice,
)
from study.cluster.slurm.submission import Submission
from study.cluster.slurm.worker_jobs import WorkerJobs
from study.running.run import run_study
from study.store.folder import Folder
from study.support.display import Display
from study.support.processes.exits import FAILED, INTERRUPTED, with_exit_codes

# At the driver's start: for SLURM to answer, and for a command such as `report` to end.
PATIENCE_SECONDS = 600


class _Log(Display):
    def announce(self, text: str) -> None:
        print_status(text)

    def say_interrupted(self) -> None:
        pass  # The driver says what comes next.


class Driver:
    def __init__(self) -> None:
        self.submission, self.slurm, self.display = Submission.of_this_job(), Slurm(), _Log()
        self.folder = Folder(self.submission.root / self.submission.name)
        self.first_progress = self.folder.last_progress()
        self.workers: WorkerJobs | None = None
        self.ending: Ending | None = None
        self.successor = ""  # the id of the job that goes on with the study
        self._lock, self._is_over = threading.Lock(), False

    def run(self) -> int:
        """Run this job's part of the study, and return the job's exit code."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        code = self._exit_code_of_study()
        with self._lock:  # From here on, the other thread queues nothing.
            self._is_over = True
        error = ""
        if code == INTERRUPTED and self.ending not in (None, Ending.CANCELLED):
            if self.ending is Ending.UNKNOWN:  # SLURM may start it again, so its files stay.
                return code
            if not (error := self._why_given_up()):
                print_status(f"The study is saved, and goes on in job {self.successor}")
                return 0
            code = FAILED
        elif code == INTERRUPTED:
            print_status("Finished trials are kept, and submitting again resumes")
        with suppress(SlurmError):  # Then the others end by themselves, as the code is gone.
            self.slurm.cancel(x for x in self.submission.jobs(self.slurm) if x.id != own_job_id())
        self.submission.close(code, error)
        return code

    def _exit_code_of_study(self) -> int:
        try:
            with_exit_codes(self._run_study, STATUS_MARK)
        except SystemExit as exit:
            return int(exit.code or 0)
        except Exception:
            traceback.print_exc()
        return FAILED

    def _run_study(self) -> None:
        submission, slurm, folder = self.submission, self.slurm, self.folder
        try:
            print_status(
                f"The driver runs in job {own_job_id()}, on {os.environ['SLURMD_NODENAME']}"
            )
            # SLURM may have started this job again, after it had queued a successor.
            with suppress(SlurmError):  # That one would only find the study over.
                slurm.cancel(x for x in slurm.jobs(submission.job_name("driver")) if x.is_queued)
            threading.Thread(target=self._watch, daemon=True).start()
            submission.head_file.unlink(missing_ok=True)  # of a driver that was killed
            with folder.lock(PATIENCE_SECONDS):
                request = JobRequest.read(submission.code)
            host = patiently(slurm.own_address, PATIENCE_SECONDS)
            self.workers = WorkerJobs(
                submission, slurm, host, folder.last_progress, self.display.warn
            )
            where = submission.root, None, request.tracking_uri, request.storage
            results = run_study(request.study, *where, self.display, self.workers)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        raise SystemExit(FAILED if results.failed else 0)

    def _watch(self) -> None:
        """Wait for this job's end to near. Then have the trials saved, and interrupt the study."""
        is_signalled = wait_for_notice(self.slurm)
        self.ending = ending = cause_of_signal(self.slurm) if is_signalled else Ending.TIME_LIMIT
        with self._lock:
            if self._is_over:
                return
            print_status(f"Job {own_job_id()} {ending.value}")
            self.successor = self._queue_successor(ending)  # It comes first, as time may run out.
        if self.workers:
            self.workers.recall(also_queued=ending is Ending.CANCELLED)  # They keep their place.
            self.workers.is_quiet.wait(SAVE_SECONDS)
        os.kill(os.getpid(), signal.SIGINT)

    def _queue_successor(self, ending: Ending) -> str:
        if ending not in (Ending.TIME_LIMIT, Ending.PREEMPTED):
            return own_job_id() if ending is Ending.REQUEUED else ""
        # A new job, as sites can forbid `scontrol requeue`, which also waits two minutes.
        options = [*self.submission.options("driver"), f"--dependency=afterany:{own_job_id()}"]
        script = self.submission.script("driver")
        try:
            return patiently(lambda: self.slurm.submit(options, script), ASK_SECONDS)
        except SlurmError as error:
            self.display.warn(str(error))
            return ""

    def _why_given_up(self) -> str:
        """Return why no job should follow this one. Waiting for workers is no lack of progress."""
        if not self.successor:
            return "the driver's next job could not be queued. Submitting again resumes"
        has_waited = self.workers and self.workers.has_mostly_waited
        had_time = self.ending is Ending.TIME_LIMIT and not has_waited
        if had_time and self.folder.last_progress() == self.first_progress:
            return (
                "the study gives up, as a whole job made no progress. A longer --time in --sbatch "
                "may help, and submitting again resumes"
            )
        return ""


def main() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Its node may have other jobs' GPUs in view.
    raise SystemExit(Driver().run())
