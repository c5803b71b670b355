"""The driver's worker jobs: asking for them, replacing them and giving them back."""

import json
import math
import threading
import time
from collections.abc import Callable

from study.cluster.slurm.client import Job, OverLimit, Slurm, SlurmError
from study.cluster.slurm.submission import Submission
from study.scheduling.monitor import Demand
from study.scheduling.own_ray.start import Head
from study.store.files import write_atomically
from study.support.errors import Outage, StudyError
from study.support.wording import counted

IDLE_SECONDS = 30  # after which a worker, running or queued, that is not needed is given back
MOST_FAILURES = 3  # times in a row that workers may end without any progress
REFUSED_SECONDS = 1800  # that a study without workers keeps asking a SLURM which refuses them
# Between looks at the queue. The pause doubles while nothing changes, to spare SLURM's controller.
SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 30.0


class WorkerJobs:
    """A `WorkerProvider`. `progress` returns a value that changes whenever a trial has advanced."""

    def __init__(
        self,
        submission: Submission,
        slurm: Slurm,
        host: str,
        progress: Callable[[], object],
        warn: Callable[[str], None],
    ) -> None:
        self.submission, self.slurm, self.progress, self.warn = submission, slurm, progress, warn
        self.host, self.most_workers = host, submission.most_workers
        self._seconds_waited = self._seconds_served = 0.0  # for a queued worker, and with a worker
        self.is_quiet = threading.Event()  # set while there is no head, or no stack left to save
        self.is_quiet.set()
        self._lock, self._is_recalled = threading.Lock(), False
        self._jobs: list[Job] = []  # that are queued or running, and that we have not given back
        self._given_back: set[str] = set()
        self._spare_since: dict[str, float] = {}  # by job id
        self._lost: Job | None = None  # the last, since we last asked for workers
        self._failures, self._progress = 0, progress()
        self._refusals, self._patient_until = 0, math.inf
        self._demand: Demand | None = None
        self._called_at, self._pause, self._next_look = math.inf, SHORTEST_PAUSE, 0.0

    @property
    def has_mostly_waited(self) -> bool:
        return self._seconds_waited > self._seconds_served

    def open(self, head: Head) -> None:
        self.is_quiet.clear()
        write_atomically(self.submission.head_file, json.dumps(head), mode=0o600)

    def close(self) -> None:
        self.submission.head_file.unlink(missing_ok=True)
        self.is_quiet.set()
        self.recall(also_queued=not self._is_recalled)

    def recall(self, also_queued: bool) -> None:
        """Ask for no more workers, and end those that run, which save their stacks first."""
        with self._lock:
            self._is_recalled = True
        try:
            jobs = self.slurm.jobs(self.submission.job_name("worker"))
            self.slurm.cancel(job for job in jobs if also_queued or not job.is_queued)
        except SlurmError as error:  # They also end by themselves, once the head is gone.
            self.warn(f"the workers could not be cancelled. {error}")

    def scale(self, demand: Demand) -> str | None:
        if self._is_recalled and not demand.is_training:
            self.is_quiet.set()
        now, queued = time.monotonic(), [job for job in self._jobs if job.is_queued]
        if demand.joined:
            self._seconds_served += max(0, now - self._called_at)
        elif not all(job.is_over_limit for job in queued):
            self._seconds_waited += max(0, now - self._called_at)
        self._called_at = now
        demand = demand._replace(workers=min(demand.workers, self.most_workers), is_training=False)
        if demand != self._demand:
            self._demand, self._pause = demand, SHORTEST_PAUSE
            self._next_look = min(self._next_look, now + SHORTEST_PAUSE)
        with self._lock:
            if self._is_recalled:
                return None
            if now >= self._next_look:
                self._next_look = now + self._pause
                self._pause = min(2 * self._pause, LONGEST_PAUSE)
                try:
                    self._look()
                    self._give_back(demand)
                    self._ask(demand.workers - len(self._jobs))
                except SlurmError as error:
                    self.warn(f"the study goes on, and asks again later. {error}")
        if reasons := sorted({job.reason for job in queued} - {"None"}):
            return f"SLURM has {counted(len(queued), 'worker')} in its queue ({', '.join(reasons)})"
        return ""

    def _look(self) -> list[Job]:
        """Note which workers are left, and return all that SLURM still knows."""
        found = {job.id: job for job in self.slurm.jobs(self.submission.job_name("worker"))}
        live = [x for x in found.values() if not x.has_ended and x.state != "COMPLETING"]
        for job in self._jobs:
            now = found.get(job.id, job._replace(state="gone", reason=""))
            if now not in live and not now.is_preempted:
                self._lost = now
        self._jobs = [job for job in live if job.id not in self._given_back]
        if self._jobs or not self._refusals:
            self._patient_until = time.monotonic() + REFUSED_SECONDS
        return list(found.values())

    def _give_back(self, demand: Demand) -> None:
        now, queued = time.monotonic(), [job for job in self._jobs if job.is_queued]
        surplus = queued[::-1][: max(0, len(self._jobs) - demand.workers)]
        spare = [job for job in self._jobs if job in surplus or job.id in demand.idle]
        self._spare_since = {job.id: self._spare_since.get(job.id, now) for job in spare}
        due = [job for job in spare if now - self._spare_since[job.id] >= IDLE_SECONDS]
        self.slurm.cancel(due)
        self._given_back.update(job.id for job in due)
        self._jobs = [job for job in self._jobs if job not in due]

    def _ask(self, count: int) -> None:
        if (progress := self.progress()) != self._progress:
            self._progress, self._failures = progress, 0
        if count <= 0:
            return
        if self._lost and self._failures >= MOST_FAILURES - 1:
            if not self._jobs:
                raise self._why_given_up(self._lost)
            return  # The other workers may yet make progress.
        self._submit(count)
        self._failures, self._lost = self._failures + bool(self._lost), None
        found = self._look()
        if not self._jobs and found:  # It has failed before it was ever seen in the queue.
            self._lost = found[-1]

    def _submit(self, count: int) -> None:
        """Queue workers. After a refusal, as by a limit on a user's jobs, ask for half as many."""
        count = max(1, count >> self._refusals)
        try:
            self.slurm.submit(
                self.submission.options("worker", count), self.submission.script("worker")
            )
        except SlurmError as error:
            self._refusals += 1
            is_final = isinstance(error, OverLimit) or time.monotonic() > self._patient_until
            if is_final and not self._jobs:
                raise Outage(f"the study gives up, as it cannot get a worker. {error}") from None
            raise
        self._refusals = 0

    def _why_given_up(self, last: Job) -> StudyError:
        text = f"the study gives up, after {MOST_FAILURES} tries to get workers brought no progress"
        if not (log := self.submission.worker_log(last)).exists() and last.state == "FAILED":
            return StudyError(
                f"{text}. SLURM says: {last}. It wrote nothing, so its node probably cannot see "
                f"{self.submission.root}; give --out a folder that all nodes share"
            )
        lines = log.read_text("utf-8", "replace").strip().splitlines() if log.exists() else []
        printed = f" The last line of {log} is: {lines[-1]}" if lines else ""
        return Outage(f"{text}. SLURM says: {last}.{printed}")
