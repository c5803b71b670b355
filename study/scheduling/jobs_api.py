"""Ray's Jobs API, with errors that say what to do."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import ray
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus, JobSubmissionClient

from study.scheduling.runtime import TOKEN_HELP, check_reachable
from study.support import proxies
from study.support.errors import Outage, StudyError
from study.support.privacy.secrets import one_line, redact
from study.support.processes.environment import environment
from study.support.processes.exits import BAD_INPUT, FAILED, INTERRUPTED

Result = TypeVar("Result")

POLL_SECONDS = 1.0
TIMEOUT_SECONDS = 30  # of silence, in any one call
_NAME, _ROOT = "capacity-study", "capacity-study root"  # in a job's metadata
_JOB_ENVIRONMENT = {
    "RAY_JOB_STOP_WAIT_TIME_S": "30",  # to close MLflow's runs; by default SIGKILL comes after 3
    "PYTHONUNBUFFERED": "1",
    "COLUMNS": "100",
}


class Job:
    def __init__(self, details: JobDetails) -> None:
        status, code, metadata = details.status, details.driver_exit_code, details.metadata or {}
        self.id = str(details.submission_id)
        self.name, self.root = metadata.get(_NAME, ""), metadata.get(_ROOT, "")  # of its study
        self.state, self.active = status.value.lower(), not status.is_terminal()
        codes = {JobStatus.SUCCEEDED: 0, JobStatus.STOPPED: INTERRUPTED}
        self.exit_code = codes.get(status, BAD_INPUT if code == BAD_INPUT else FAILED)
        # Why it ended, where its own output cannot say.
        unexplained = status == JobStatus.FAILED and code not in (FAILED, BAD_INPUT)
        self.failure = redact(str(details.message)).partition("\n")[0] if unexplained else ""


class _Client(JobSubmissionClient):
    """Ray's client, with a timeout, as it would wait for an answer for ever."""

    def _do_request(self, *args: Any, **kwargs: Any) -> Any:
        kwargs.setdefault("timeout", TIMEOUT_SECONDS)
        return super()._do_request(*args, **kwargs)


class Cluster:
    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")
        if not address.startswith(("http://", "https://")):
            raise StudyError(
                f"--address {redact(address)}: expected the head's dashboard, as http://HOST:8265"
            )
        if not proxies.is_proxied(address):
            check_reachable(address)
        self._has_answered = False
        AuthenticationTokenLoader.instance().reset_cache()
        # Ray would let the environment overrule the address that the user typed.
        with environment({"RAY_API_SERVER_ADDRESS": self.address}):
            self.client = self._call(_Client, self.address)
        self._has_answered = True
        theirs = str(self.client._server_ray_version)
        if theirs.split(".")[:2] != ray.__version__.split(".")[:2]:
            raise StudyError(
                f"--address {redact(address)}: the cluster runs Ray {theirs}, and this machine "
                f"{ray.__version__}; install one version on both, such as that of requirements.txt"
            )

    def _call(self, method: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
        """Call the API with Ray's log silenced, and turn its errors into advice."""
        shown, level = f"--address {redact(self.address)}", logging.root.manager.disable
        logging.disable(logging.WARNING)
        try:
            return method(*args, **kwargs)
        except AuthenticationError:
            raise StudyError(f"{shown}: {TOKEN_HELP}") from None
        except (OSError, RuntimeError, ValueError, KeyError) as error:
            if self._has_answered:
                raise Outage(
                    f"the cluster at {redact(self.address)} stopped answering "
                    f"({one_line(error)[:200]}). A job that has started goes on. Once the tunnel "
                    "or the network is back, `status --follow` shows it"
                ) from None
            raise StudyError(
                f"{shown}: no Ray dashboard answered as expected ({one_line(error)}); check the "
                "port, which is 8265 by default." + proxies.advice(self.address)
            ) from None
        finally:
            logging.disable(level)

    def start(self, arguments: str, folder: str, name: str = "", root: str = "") -> str:
        """Run Python with `arguments` on the head, in a copy of `folder`. Return the job's id."""
        return self._call(
            self.client.submit_job,
            entrypoint=f"exec python {arguments}",
            submission_id=f"capacity-study-{uuid.uuid4().hex[:10]}",
            runtime_env={"working_dir": folder, "env_vars": _JOB_ENVIRONMENT},
            metadata={_NAME: name, _ROOT: root} if name else {},
        )

    def jobs(self, name: str | None = None) -> list[Job]:
        """Return the jobs of our studies, or of the named one, oldest first."""
        found = sorted(self._call(self.client.list_jobs), key=lambda job: job.start_time or 0)
        return [job for job in map(Job, found) if job.name and name in (None, job.name)]

    def job(self, job_id: str) -> Job:
        return Job(self._call(self.client.get_job_info, job_id))

    def log(self, job_id: str) -> str:
        return self._call(self.client.get_job_logs, job_id)

    def _poll_log(self, job_id: str, seconds: float) -> Iterator[str]:
        """Yield the job's whole log at that interval, for the last time after the job has ended."""
        active = True
        while active:
            time.sleep(seconds)
            active = self.job(job_id).active
            yield self.log(job_id)

    def lines(self, job_id: str) -> Iterator[str]:
        """Yield what the job prints until it ends, without Ray's own lines."""
        seen = 0
        for log in self._poll_log(job_id, POLL_SECONDS):
            for line in log.split("\n")[seen:-1]:
                seen += 1
                if not line.startswith("Running entrypoint for job") and "\tINFO " not in line:
                    yield line

    def stop(self, job_id: str) -> Job:
        self._call(self.client.stop_job, job_id)
        while (job := self.job(job_id)).active:
            time.sleep(POLL_SECONDS / 4)
        return job

    def output_of(self, arguments: str, folder: str, is_complete: Callable[[str], bool]) -> str:
        """Run a short job until its output is complete, then stop and delete it."""
        job_id = self.start(arguments, folder)
        for log in self._poll_log(job_id, POLL_SECONDS / 4):
            if is_complete(log):
                break
        self.stop(job_id)
        self._call(self.client.delete_job, job_id)
        return log
