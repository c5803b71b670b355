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
from study.support.imports import ROOT

# Beside those that may differ within a stack, these do not change the cost of a step or a test.
_FREE = ("train.steps", "train.warmup", "train.schedule", "train.weight_decay", "eval.control")


class Costs:
    """It measures in another process, which a model may hang or crash. `close` ends that."""

    def __init__(self, study: Study) -> None:
        self.study, self.measures = study, True
        self.problems: set[str] = set()  # why some models fell back on the formula
        self._profiles: dict[str, Profile | None] = {}
        self._process: subprocess.Popen[bytes] | None = None

    def of(self, cell: Settings, counted: int | None = None) -> Cost:
        measured = self.measures and has_own_model(cell) and not lists(cell)
        return footprint.cost(cell, counted, self._profile(cell) if measured else None)

    def _profile(self, cell: Settings) -> Profile | None:
        kept = (k for k in computed(cell) if not (k in _FREE or SETTINGS[k].per_member))
        if (key := digest({k: cell[k] for k in kept})) not in self._profiles:
            answer = self._ask(Trial(cell, 0).carrying(self.study.context.attachments))
            if isinstance(answer, str):
                self.problems.add(answer)
            self._profiles[key] = None if isinstance(answer, str) else answer
        return self._profiles[key]

    def _ask(self, trial: Trial) -> Profile | str:
        process = self._process = self._process or _start()
        assert process.stdin and process.stdout
        try:
            pickle.dump(trial, process.stdin)
            process.stdin.flush()
            answer: Profile | str = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError):
            self.close()
            return "importing it ended the process"
        return answer

    def close(self) -> None:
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
