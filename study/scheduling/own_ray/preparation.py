"""What a local Ray needs before it starts: a folder, variables and the fork server.

Nothing here imports Ray, so the command line can prepare before its own slow imports.
"""

import os
import secrets
import site
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from study.support.processes.environment import python_path
from study.support.processes.scratch import scratch_folder, scratch_variables

LAUNCHER_FILE = "ray_bootstrap_config.yaml"  # in the head's home folder
USERS_HOME = "CAPACITY_STUDY_HOME"  # A local Ray runs with a home folder of its own.
TOKEN = "RAY_AUTH_TOKEN"
# Without this, Ray would use the machine's outward address. It reads the switch on import.
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class Preparation:
    """A private folder for one Ray, with its processes' variables. `close` ends those processes."""

    def __init__(self, user_code: bool, forks: bool = True) -> None:
        with ExitStack() as undo:
            self.folder = undo.enter_context(scratch_folder())
            # Ray's head asks cloud metadata addresses who hosts it, unless HOME holds this file.
            (self.folder / LAUNCHER_FILE).write_text("provider: {type: local}\n")
            self.variables = _variables(self.folder)
            # Ray opens its own folder to all users. Ours holds the copies of the user's files.
            self.ray_folder = str(self.folder / "ray")
            self._socket = str(self.folder / "forks")
            self._server: subprocess.Popen[bytes] | None = None
            undo.callback(self.stop_forking)
            if forks and sys.platform == "linux":  # macOS does not fork safely.
                self._start_server(user_code)
            self._undo = undo.pop_all()

    def _start_server(self, user_code: bool) -> None:
        with socket.socket(socket.AF_UNIX) as listener:  # Requests wait here during its imports.
            listener.bind(self._socket)
            listener.listen(socket.SOMAXCONN)
            arguments = str(listener.fileno()), str(user_code)
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", "study.scheduling.fork_server", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | self.variables,
                pass_fds=[listener.fileno()],
                process_group=0,  # so that Ctrl-C reaches only the driver
            )

    def launcher(self) -> list[str]:
        """Return the arguments of Python that go before Ray's program for a worker."""
        return ["-I", "-S", str(Path(__file__).with_name("launcher.py")), self._socket]

    def stop_forking(self) -> None:
        """End the fork server, as a fork cannot use CUDA. Later workers are new processes."""
        if self._server:
            self._server.kill()
            self._server.wait()

    def close(self) -> None:
        self._undo.close()


def _variables(folder: Path) -> dict[str, str]:
    return {
        "HOME": str(folder),
        USERS_HOME: str(Path.home()),
        **scratch_variables(folder),
        # These two would otherwise move with HOME.
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "PYTHONPATH": python_path(),
        # Tune runs each trial on a new thread, whose arena would keep its freed memory.
        "MALLOC_ARENA_MAX": "1",
        **LOOPBACK_ONLY,
        TOKEN: secrets.token_hex(32),  # this Ray's own
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",
    }


_early: list[Preparation] = []


@contextmanager
def preparing_early(user_code: bool) -> Iterator[None]:
    """Prepare now for the next local Ray that starts within the block."""
    with closing(Preparation(user_code)) as preparation:
        _early.append(preparation)
        try:
            yield
        finally:
            _early.clear()


def prepare(user_code: bool, trains: bool) -> Preparation:
    return _early.pop() if _early else Preparation(user_code, forks=trains)
