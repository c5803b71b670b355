"""Starting a local Ray that contacts no one, or joining a cluster and bringing our code."""

import os
import re
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError

from study.scheduling.monitor import WorkerProvider
from study.scheduling.own_ray.raylet import JOB_VARIABLE
from study.scheduling.own_ray.start import init, own_head, shut_down
from study.support.errors import StudyError
from study.support.imports import INTERNAL, ROOT
from study.support.privacy.secrets import one_line, redact
from study.support.processes.scratch import scratch_folder

REQUEST_FILE = "request.json.gz"  # beside the code of a submitted job: what it is asked to do
CONNECT_SECONDS = 5
TOKEN_HELP = (
    "the cluster wants its token: run `ray get-auth-token` on the head, and set RAY_AUTH_TOKEN "
    "to it here"
)
_LOSS = re.compile("marked dead|Raylet is terminated|worker died")  # The tuner names these itself.


@contextmanager
def connected(
    address: str | None, user_code: bool = True, provider: WorkerProvider | None = None
) -> Iterator[None]:
    """Join or start a Ray. One that the caller has started is used instead, and left running.

    `user_code` says whether its workers may have to run any. With a provider, they are its own.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(patch("ray._private.worker.print_to_stdstream", _print_briefly))
        if address:
            folder = stack.enter_context(scratch_folder())
            stack.callback(shut_down)
            _join(address, folder)
        else:
            head = stack.enter_context(own_head(user_code, provider.host if provider else None))
            if provider:
                stack.callback(provider.close)
                provider.open(head)
        yield


def _print_briefly(message: dict[str, Any], **_: Any) -> None:
    """Show an error that the cluster sends to its drivers, without its logs and stack traces."""
    if not _LOSS.search(text := "\n".join(message["lines"]).strip()):
        first_line = redact(text).partition("\n")[0]
        print(f"warning: Ray says: {first_line[:300]}", file=sys.stderr)


def check_address(address: str) -> None:
    if address.startswith(("http", "ray:")):
        raise StudyError(
            f"--address {redact(address)}: `run` joins from a cluster's own machine, as auto or "
            "HOST:6379; from elsewhere use `submit --address http://HOST:8265`"
        )
    if address != "auto":
        check_reachable(address)


def _join(address: str, folder: Path) -> None:
    copy_code(folder / "code")
    # A job has brought the code with it, and may not name a second folder.
    in_job = JOB_VARIABLE in os.environ
    brought = in_job and ((ROOT / REQUEST_FILE).exists() or ROOT.samefile(Path.cwd()))
    try:
        init(address=address, runtime_env={} if brought else {"working_dir": str(folder / "code")})
    except AuthenticationError:
        raise StudyError(f"--address {redact(address)}: {TOKEN_HELP}") from None
    except (ConnectionError, RuntimeError, ValueError) as error:
        advice = "cannot join; check that `ray status` works on this machine"
        if "ersion mismatch" in str(error):
            advice = "install the cluster's versions of Ray and Python here"
        raise StudyError(f"--address {redact(address)}: {advice}. {one_line(error)}") from None


def make_job_folder_private() -> None:
    """Hide a job's folder, which holds the user's files. Ray unpacks it for all to read."""
    if (ROOT / REQUEST_FILE).exists():
        ROOT.chmod(0o700)


def copy_code(target: Path) -> None:
    """Copy our packages as they run here, so that a cluster computes what this machine would."""
    for package in ("study", *INTERNAL):
        shutil.copytree(ROOT / package, target / package, ignore=shutil.ignore_patterns("*.pyc"))


def check_reachable(address: str) -> None:
    """Raise unless the address accepts a connection. Ray itself would retry for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        if not parts.hostname or not port:
            raise ValueError("expected a host and a port")
        socket.create_connection((parts.hostname, port), CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise StudyError(
            f"--address {redact(address)}: no cluster answers ({error}); check that it is up, "
            "and that its port is open or forwarded to this machine"
        ) from None
