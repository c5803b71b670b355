"""One submission of a study: its jobs' scripts, and the folder that they share.

ROOT/.slurm/NAME-TAG/ is open to the user alone. Only its logs outlast the study.

driver.log       what each driver job printed, and last the study's exit code
worker-ID.log    what a worker job printed
code/            our packages as they were at submission, the study, and this submission
code/head.json   the running driver's address and token
"""

import re
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

from study.cluster.job import STATUS_MARK
from study.cluster.slurm.client import Job, Slurm
from study.support.imports import ROOT
from study.support.processes.exits import BAD_INPUT, FAILED, INTERRUPTED

Role = Literal["driver", "worker"]

EXIT_MARK = "[exit] "
_FILE = "submission.json"
_SCRIPT = """#!/bin/sh
cd {code} || exit 1
export RAY_AUTH_MODE=token OMP_NUM_THREADS=1 PYTHONUNBUFFERED=1 COLUMNS=100
exec {python} -m study.cluster.slurm {role}
"""


class JobOptions(NamedTuple):
    """The user's options for each kind of job, with our defaults."""

    first_driver: list[str]
    later_driver: list[str]
    worker: list[str]


@dataclass(frozen=True)
class Submission:
    name: str
    root: Path
    tag: str  # random, so that no other job has the name of one of ours
    sbatch: JobOptions
    most_workers: int
    cpus: float  # for each stack
    stack_gigabytes: float
    has_user_code: bool

    def dump(self) -> bytes:
        return TypeAdapter(Submission).dump_json(self)

    @classmethod
    def parse(cls, content: bytes) -> "Submission":
        return TypeAdapter(cls).validate_json(content)

    @classmethod
    def of_this_job(cls) -> "Submission":
        return cls.parse((ROOT / _FILE).read_bytes())

    @property
    def _plain_name(self) -> str:
        return re.sub(r"[^\w.-]|^-", "_", self.name, flags=re.ASCII)

    @property
    def folder(self) -> Path:
        return self.root / ".slurm" / f"{self._plain_name}-{self.tag}"

    @property
    def code(self) -> Path:
        return self.folder / "code"

    @property
    def head_file(self) -> Path:
        return self.code / "head.json"

    @property
    def log(self) -> Path:
        return self.folder / "driver.log"

    def worker_log(self, job: Job) -> Path:
        return self.folder / f"worker-{job.id}.log"

    def create(self) -> None:
        self.folder.mkdir(0o700, parents=True)
        self.code.mkdir(0o700)
        (self.code / _FILE).write_bytes(self.dump())
        self.log.touch()  # NFS would remember for a minute that it was missing.

    def job_name(self, role: Role) -> str:
        return f"{self._plain_name}.{role}.{self.tag}"

    def script(self, role: Role) -> str:
        code, python = shlex.quote(str(self.code)), shlex.quote(sys.executable)
        return _SCRIPT.format(code=code, python=python, role=role)

    def options(self, role: Role, workers: int = 1, is_first: bool = False) -> list[str]:
        """Return the options of `sbatch` for the driver, or for an array of that many workers."""
        folder = str(self.folder).replace("%", "%%")
        ours = ["--nodes=1", "--ntasks=1", "--chdir=/", f"--job-name={self.job_name(role)}"]
        if role == "driver":
            log = [f"--output={folder}/{self.log.name}", "--open-mode=append"]
            given = self.sbatch.first_driver if is_first else self.sbatch.later_driver
            return ["--requeue", *given, *ours, *log]
        array = [f"--array=0-{workers - 1}", f"--output={folder}/worker-%A_%a.log"]
        return [*self.sbatch.worker, *ours, *array, "--no-requeue"]  # The driver replaces them.

    def jobs(self, slurm: Slurm) -> list[Job]:
        return slurm.jobs(self.job_name("driver"), self.job_name("worker"))

    def of_role(self, role: Role, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if job.name == self.job_name(role)]

    def read_log(self) -> str:
        with suppress(FileNotFoundError):
            return self.log.read_text("utf-8", "replace")
        return ""

    def exit_code(self) -> int | None:
        """Return the study's exit code, or None if it has not ended."""
        found = re.findall(rf"(?m)^{re.escape(EXIT_MARK)}(\d+)$", self.read_log())
        return int(found[0]) if found else None

    def close(self, exit_code: int, error: str = "") -> None:
        """Note how the study has ended, unless that is known, and delete all but the logs."""
        if self.exit_code() is None and self.log.exists():
            with self.log.open("a", encoding="utf-8") as log:
                log.write(f"{STATUS_MARK}error: {error}\n" if error else "")
                log.write(f"{EXIT_MARK}{exit_code}\n")
        shutil.rmtree(self.code, ignore_errors=True)

    def clean_up_and_list_jobs(self, slurm: Slurm) -> list[Job]:
        """Return the jobs that have not ended. If no driver is left, first do what it could not."""
        drivers = self.of_role("driver", jobs := self.jobs(slurm))
        if all(job.has_ended for job in drivers):
            self.close(*self._ending_by_slurm(drivers[-1] if drivers else None))
            slurm.cancel(jobs)
        return [job for job in jobs if not job.has_ended]

    def _ending_by_slurm(self, last: Job | None) -> tuple[int, str]:
        if last and last.state == "CANCELLED":
            return INTERRUPTED, ""
        said = f" SLURM says: {last}." if last else ""
        if self.read_log():
            return FAILED, (
                f"the driver's job ended without a result.{said} If it ran out of memory, ask for "
                "more with --driver-sbatch. Submitting again resumes"
            )
        return BAD_INPUT, (
            f"the driver's job wrote nothing, so its node probably cannot see {self.root}.{said} "
            "Give --out a folder that all nodes share"
        )
