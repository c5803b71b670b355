"""SLURM's commands, with errors in SLURM's own words."""

import ipaddress
import math
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from study.support.errors import Outage, StudyError

Answer = TypeVar("Answer")

TIMEOUT_SECONDS = 120
# The variables that commands, and so the jobs that we submit, do not inherit. They describe the
# job or the Ray that we run in, or would filter what we list and cancel.
_DROPPED = re.compile(
    r"SLURM_(?!CONF|JWT).*|(SLURMD|SQUEUE|SCANCEL|SINFO)_.*|CUDA_VISIBLE_DEVICES"
    r"|RAY_(ADDRESS|AUTH_TOKEN.*)|MLFLOW_TRACKING_URI"
)
_FIELDS = ("JobArrayID", "State", "Reason", "TimeLeft", "TimeLimit", "PreemptTime", "RestartCnt")
# Most sites accept a job that is over their limits, and keep it waiting for ever for such a reason.
_NEVER = re.compile("Partition(Config|TimeLimit|NodeLimit)|PerJob")
_ENDED = {
    *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL"),
    *("DEADLINE", "OUT_OF_MEMORY", "REVOKED"),
}


class SlurmError(Outage):
    """A command of SLURM's has failed."""


class OverLimit(SlurmError):
    """A job asks for more than a job may have, so it could never start."""


def patiently(call: Callable[[], Answer], seconds: float) -> Answer:
    """Repeat a call that fails for that long, as a busy controller drops some requests."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(SlurmError):
            return call()
        time.sleep(seconds / 10)
    return call()


class Job(NamedTuple):
    id: str  # such as 12, or 13_0 in an array
    state: str
    reason: str
    seconds_left: float
    limit_seconds: float
    is_preempted: bool
    restarts: int
    name: str

    @classmethod
    def parse(cls, line: str) -> "Job":
        id, state, *reason, left, limit, preempted, restarts, name, _ = line.split("|")
        times = _seconds(left.strip()), _seconds(limit.strip())
        marks = preempted[0].isdigit(), int(restarts)
        return cls(
            id.strip(), state.strip(), "|".join(reason).strip(), *times, *marks, name.strip()
        )

    @property
    def is_queued(self) -> bool:
        return self.state == "PENDING"

    @property
    def is_over_limit(self) -> bool:
        return self.is_queued and bool(_NEVER.search(self.reason))

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED

    def __str__(self) -> str:
        reason = "" if self.reason in ("None", "") else f" ({self.reason})"
        return f"job {self.id} is {self.state}{reason}"


def _seconds(text: str) -> float:
    """Read [[DAYS-]HOURS:]MINUTES:SECONDS. Any word, such as UNLIMITED, stands for no limit."""
    if not text[0].isdigit():
        return math.inf
    parts = reversed(re.split("[-:]", text))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def own_job_id() -> str:
    if array := os.environ.get("SLURM_ARRAY_JOB_ID"):
        return f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ["SLURM_JOB_ID"]


class Slurm:
    """The commands run in the environment that this process had when the object was made."""

    def __init__(self) -> None:
        self._environment = {k: x for k, x in os.environ.items() if not _DROPPED.fullmatch(k)}

    def _run(self, *command: str, given: str = "") -> str:
        try:
            done = subprocess.run(
                command,
                input=given,
                capture_output=True,
                text=True,
                errors="surrogateescape",
                env=self._environment,
                timeout=TIMEOUT_SECONDS,
            )
        except FileNotFoundError:
            raise StudyError(
                f"--slurm: this machine has no `{command[0]}`; use the cluster's login node, with "
                "SLURM's commands such as `sbatch` on the PATH"
            ) from None
        except subprocess.TimeoutExpired:
            raise SlurmError(f"`{command[0]}` gave no answer in {TIMEOUT_SECONDS} s") from None
        if done.returncode:
            raise SlurmError(f"SLURM says: {' '.join((done.stderr or done.stdout).split())}")
        return done.stdout

    def submit(self, options: list[str], script: str) -> str:
        """Queue a job and return its id, or raise `OverLimit` if it could never start."""
        answer = self._run("sbatch", *options, "--parsable", given=script)
        job_id = answer.split()[-1].partition(";")[0]  # A site may print a greeting first.
        jobs: list[Job] = []
        with suppress(SlurmError):  # The job is queued all the same.
            jobs = self._list(f"--jobs={job_id}")
        if jobs and all(job.is_over_limit for job in jobs):
            self.cancel(jobs)
            raise OverLimit(f"SLURM says: {jobs[0]}, so it asks for more than a job may have there")
        return job_id

    def check(self, options: list[str], script: str) -> None:
        """Raise `SlurmError` unless SLURM would accept the job."""
        self._run("sbatch", *options, "--test-only", given=script)

    def jobs(self, *names: str) -> list[Job]:
        """Return our jobs of these names, oldest first. An ended one stays for some minutes."""
        return self._list(f"--name={','.join(names)}")

    def _list(self, choice: str) -> list[Job]:
        fields = ",".join(f"{field}:200|" for field in (*_FIELDS, "Name"))
        options = "--noheader", "--me", "--all", "--array", "--states=all", f"--Format={fields}"
        lines = self._run("squeue", *options, choice).splitlines()
        return sorted(map(Job.parse, lines), key=lambda x: list(map(int, re.findall(r"\d+", x.id))))

    def own_job(self) -> Job:
        return next(x for x in self.jobs(os.environ["SLURM_JOB_NAME"]) if x.id == own_job_id())

    def cancel(self, jobs: Iterable[Job]) -> None:
        """Send SIGTERM to these jobs. SLURM kills them later, by default after 30 s."""
        if ids := [job.id for job in jobs if not job.has_ended and job.state != "COMPLETING"]:
            self._run("scancel", "--quiet", *ids)

    def cluster_name(self) -> str:
        found = re.search(r"(?m)^ClusterName\s*= (\S+)", self._run("scontrol", "show", "config"))
        return found[1] if found else "cluster"

    def own_address(self) -> str:
        """Return the IP address at which the cluster's other nodes reach this one."""
        listed = self._run("sinfo", "--noheader", "--all", "--Node", "--format=%N %o")
        names = dict(line.split() for line in listed.splitlines())
        own = socket.gethostbyname(names[os.environ["SLURMD_NODENAME"]])
        # Debian resolves a machine's own name to loopback. A route to a peer has the real address.
        for name in names.values() if ipaddress.ip_address(own).is_loopback else ():
            with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
                probe.connect((name, 9))  # This sends nothing.
                if not ipaddress.ip_address(address := probe.getsockname()[0]).is_loopback:
                    return str(address)
        return own
