"""The process that tries the user's code before a study, as that code may hang or crash."""

import os
import pickle
import select
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import Any, cast

from study.settings.estimates import Profile
from study.settings.trials import Trial
from study.store.formats import Finished
from study.support.errors import StudyError
from study.support.processes.environment import python_path, search_path
from study.support.processes.scratch import scratch_folder, scratch_variables

SHOWN_BYTES = 4000  # of what the user's code has printed


class PreflightError(Exception):
    """A trial broke a rule, crashed or hung in the preflight process."""

    def __init__(self, cause: str, printed: str = "") -> None:
        super().__init__(cause)
        self.printed = printed  # the last that the user's code printed


class PreflightProcess:
    """The client of `trial/rehearsal/server.py`, which starts at the first request.

    Each request may take `seconds`, and raises `PreflightError` if it fails.
    """

    def __init__(self, seconds: float) -> None:
        # A second process shows whether a task is the same in each, whatever the order of its sets.
        self._main, self._second = _Process(seconds, hash_seed=1), _Process(seconds, hash_seed=2)

    def rehearse(self, trial: Trial, trains: bool) -> list[str]:
        """Check a short version of the trial, and return its warnings."""
        fingerprint = None
        if trial.attachments.keys() & map(trial.settings.get, ("data.task", "teacher.family")):
            self._main.start()
            fingerprint = self._second.ask("fingerprint", trial)
        return list(self._main.ask("rehearse", trial, trains, fingerprint))

    def can_finish(self, trial: Trial) -> bool:
        self._main.start()
        # The first process is left to see what the user's code reads as it is imported.
        return bool(self._second.ask("can_finish", trial))

    def count_parameters(self, trial: Trial) -> int | StudyError:
        """Return the number of the learner's parameters, or why it could not be built."""
        self._main.start()
        return cast(int | StudyError, self._second.ask("count_parameters", trial))

    def reads(self, trial: Trial, named: set[str]) -> set[str]:
        """Return the files of the user's that any code has read since the process started.

        The `named` files count as read, unless they were written.
        """
        return set(self._main.ask("reads", trial, named)) if self._main.running else set()

    def computes_the_same(self, trial: Trial, stored: Finished) -> bool:
        return bool(self._main.ask("computes_the_same", trial, stored))

    def trains_the_same(self, trial: Trial, stored: Finished) -> bool | None:
        return cast(bool | None, self._main.ask("trains_the_same", trial, stored, timed=False))

    def profile(self, trial: Trial, trains: bool) -> Profile:
        self._second.close()
        return cast(Profile, self._main.ask("profile", trial, trains))

    def close(self) -> None:
        self._main.close()
        self._second.close()


class _Process:
    def __init__(self, seconds: float, hash_seed: int) -> None:
        self.seconds, self.hash_seed = seconds, hash_seed
        self.running: subprocess.Popen[bytes] | None = None
        self._ready = False
        self._cleaning = ExitStack()

    def start(self) -> subprocess.Popen[bytes]:
        if self.running:
            return self.running
        scratch = self._cleaning.enter_context(scratch_folder())
        self._log = self._cleaning.enter_context((scratch / "printed").open("a+b", buffering=0))
        variables = {
            "PYTHONPATH": python_path(),
            **scratch_variables(scratch),
            "PYTHONHASHSEED": str(self.hash_seed),
            "CUDA_VISIBLE_DEVICES": "",
            # It forks, which a pool of threads would not survive.
            **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        }
        self.running = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "study.trial.rehearsal.server", *search_path()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | variables,
            start_new_session=True,
        )
        self._cleaning.callback(_kill, self.running)
        return self.running

    def close(self) -> None:
        self.running, self._ready = None, False
        self._cleaning.close()

    def ask(self, work: str, trial: Trial, *more: object, timed: bool = True) -> Any:
        """Send a request and return its answer, unless that is text, which says why it failed."""
        process, log = self.start(), self._log
        assert process.stdin and process.stdout
        log.truncate(0)
        answer = stopped = None
        try:
            # The start of the process does not count against the limit.
            self._ready = self._ready or pickle.load(process.stdout) == "ready"
            pickle.dump((work, (trial, *more)), process.stdin)
            process.stdin.flush()
            if select.select([process.stdout], [], [], self.seconds if timed else None)[0]:
                answer = pickle.load(process.stdout)
            else:
                stopped = f"ran past resources.check_seconds ({self.seconds:g} s)"
        except (EOFError, BrokenPipeError):
            code = process.wait()
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            stopped = f"ended its process ({how})"
        log.seek(max(0, log.seek(0, os.SEEK_END) - SHOWN_BYTES))
        printed = log.read().decode(errors="replace").strip()
        if stopped:
            self.close()
            code_named = (name for name, a in trial.attachments.items() if a.module)
            answer = f"a short trial of {' and '.join(code_named) or 'this study'} {stopped}"
        if isinstance(answer, str):
            raise PreflightError(answer, printed)
        return answer


def _kill(process: subprocess.Popen[bytes]) -> None:
    # macOS refuses to signal a group whose processes have all ended.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
