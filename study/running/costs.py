"""The time and memory of trials: by formula, or by measuring where a model is the user's own."""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress

from study.settings import footprint
from study.settings.dotted import Settings
from study.settings.footprint import Cost, Profile
from study.settings.schema import SETTINGS
from study.settings.study_file import Study
from study.settings.training import lists
from study.settings.trials import Trial, computed, digest, has_own_model
from study.support.display import Display
from study.support.imports import ROOT

# Beside those that may differ within a stack, these do not change the cost of a step or a test.
_FREE = ("train.steps", "train.warmup", "train.schedule", "train.weight_decay", "eval.control")


class Costs:
    """It measures in another process, which a model may hang or crash."""

    def __init__(self, study: Study, display: Display) -> None:
        self.study, self.display = study, display
        self._profiles: dict[str, Profile | None] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def of(self, cell: Settings, counted: int | None = None, trains: bool = True) -> Cost:
        """A trial that only tests a stored learner takes no step, not even to be measured."""
        measured = has_own_model(cell) and not lists(cell)
        profile = self._profile(cell, trains) if measured else None
        return footprint.cost(cell, counted, profile, trains)

    def close(self) -> None:
        """From now on, a model that was not measured counts as the largest that was."""
        self._closed = True
        self._end_process()

    def _profile(self, cell: Settings, trains: bool) -> Profile | None:
        kept = (k for k in computed(cell) if not (k in _FREE or SETTINGS[k].per_member))
        if (key := digest([trains, {k: cell[k] for k in kept}])) in self._profiles:
            return self._profiles[key]
        if self._closed:
            return max(
                filter(None, self._profiles.values()), key=lambda p: p.gigabytes, default=None
            )
        if not self._profiles:
            self.display.say("Measuring the time and memory of your model in each cell")
        self._profiles[key] = self._measure(cell, trains)
        return self._profiles[key]

    def _measure(self, cell: Settings, trains: bool) -> Profile | None:
        answer = self._ask(Trial(cell, 0).carrying(self.study.context.attachments), trains)
        if isinstance(answer, str):
            self.display.warn(f"a model could not be measured, so its cost is a guess: {answer}")
            return None
        if answer.gigabytes > (limit := self.study.resources.memory_gb):
            self.display.warn(f"a model seems to need more than resources.memory_gb ({limit:g})")
        return answer

    def _ask(self, trial: Trial, trains: bool) -> Profile | str:
        process = self._process = self._process or _start()
        assert process.stdin and process.stdout
        try:
            pickle.dump((trial, trains), process.stdin)
            process.stdin.flush()
            answer: Profile | str = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError):
            self._end_process()
            return "importing it ended the process"
        return answer

    def _end_process(self) -> None:
        process, self._process = self._process, None
        if process:
            # macOS refuses to signal a group whose processes have all ended.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


def _start() -> subprocess.Popen[bytes]:
    surroundings = {
        "PYTHONPATH": os.pathsep.join([str(ROOT), *map(os.path.abspath, sys.path)]),
        "CUDA_VISIBLE_DEVICES": "",
        # It forks, which a pool of threads would not survive.
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "study.trial.profiling"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | surroundings,
        start_new_session=True,
    )
