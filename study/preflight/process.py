"""A process that stands in for a worker before a study starts, as a model may hang or crash it."""

import os
import pickle
import select
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import IO, Any, cast

from study.settings.estimates import Profile
from study.settings.trials import Trial
from study.store.formats import Finished
from study.support.environment import search_path
from study.support.imports import ROOT
from study.support.scratch import belonging, scratch_folder

SHOWN_BYTES = 4000  # of what the user's code has printed


class PreflightProcess:
    """It starts when it is first asked. In each answer, text says why the trial failed."""

    def __init__(self, seconds: float) -> None:
        """`seconds` is the limit for each request."""
        # A second process shows whether a task is the same in each, whatever the order of its sets.
        self._main, self._second = _Process(seconds, hash_seed=1), _Process(seconds, hash_seed=2)
        self.printed = ""  # by the last rehearsal

    def rehearse(self, trial: Trial, trains: bool) -> list[str] | str:
        """The warnings of a trial that passes."""
        elsewhere: object = None
        if trial.attachments.keys() & map(trial.settings.get, ("data.task", "teacher.family")):
            self._main.start()
            elsewhere, self.printed = self._second.ask("fingerprint", trial)
        if isinstance(elsewhere, str):
            return elsewhere
        answer, self.printed = self._main.ask("rehearse", trial, trains, elsewhere)
        return cast(list[str] | str, answer)

    def can_finish(self, trial: Trial) -> bool | str:
        """Ask the second process, as the first must see what the user's code reads on import."""
        self._main.start()
        answer, self.printed = self._second.ask("can_finish", trial)
        return cast(bool | str, answer)

    def reads(self, trial: Trial, named: set[str]) -> set[str]:
        """Return the files of the user's that any code has read since the process started.

        The `named` files count as read, unless they were written.
        """
        return set(self._main.ask("reads", trial, named)[0]) if self._main.running else set()

    def computes_the_same(self, trial: Trial, stored: Finished) -> bool | str:
        return cast(bool | str, self._main.ask("computes_the_same", trial, stored)[0])

    def trains_the_same(self, trial: Trial, stored: Finished) -> bool | str | None:
        """Wait for as long as the trial takes to train."""
        answer, _ = self._main.ask("trains_the_same", trial, stored, patient=True)
        return cast(bool | str | None, answer)

    def profile(self, trial: Trial, trains: bool) -> Profile | str:
        self._second.close()
        return cast(Profile | str, self._main.ask("profile", trial, trains)[0])

    def close(self) -> None:
        self._main.close()
        self._second.close()


class _Process:
    def __init__(self, seconds: float, hash_seed: int) -> None:
        self.seconds, self.hash_seed = seconds, hash_seed
        self._running: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None
        self._ready = False
        self._cleaning = ExitStack()

    @property
    def running(self) -> bool:
        return self._running is not None

    def start(self) -> tuple[subprocess.Popen[bytes], IO[bytes]]:
        self._running = self._running or self._start()
        return self._running

    def close(self) -> None:
        self._running, self._ready = None, False
        self._cleaning.close()

    def ask(self, work: str, trial: Trial, *more: object, patient: bool = False) -> tuple[Any, str]:
        """The answer, and the end of what was printed meanwhile."""
        process, log = self.start()
        assert process.stdin and process.stdout
        log.truncate(0)
        answer = stopped = None
        try:
            # Its start does not count against the limit.
            self._ready = self._ready or pickle.load(process.stdout) == "ready"
            pickle.dump((work, (trial, *more)), process.stdin)
            process.stdin.flush()
            if select.select([process.stdout], [], [], None if patient else self.seconds)[0]:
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
        return answer, printed

    def _start(self) -> tuple[subprocess.Popen[bytes], IO[bytes]]:
        scratch = self._cleaning.enter_context(scratch_folder())
        log = (scratch / "printed").open("a+b", buffering=0)
        self._cleaning.callback(log.close)
        surroundings = {
            "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)])),
            **belonging(scratch),
            "PYTHONHASHSEED": str(self.hash_seed),
            "CUDA_VISIBLE_DEVICES": "",
            # It forks, which a pool of threads would not survive.
            **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        }
        process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "study.trial.rehearsal.server", *search_path()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | surroundings,
            start_new_session=True,
        )
        self._cleaning.callback(_end, process)
        return process, log


def _end(process: subprocess.Popen[bytes]) -> None:
    # macOS refuses to signal a group whose processes have all ended.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
