"""The share of a trial's CPU time that goes to checking a user's model, on one core.

It is the time within the functions below, less that of reading the clock, over the time of the
whole trial. The rehearsal is not part of a trial.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

from models.user_model import adapter
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.support.imports import ROOT
from study.trial import build, run_stack, stack, state
from study.trial.checks import objective
from study.trial.saved_weights import Metadata
from study.trial.user_code.python_state.changes import Changes, Rollback

STUDIES = ("own_model", "hugging_face")
FUNCTIONS = (
    (stack, "check_trained"),
    (objective, "Snapshot"),
    (objective, "_check_call"),
    (build, "remember_code"),
    (state, "reset_code"),
    (state, "snapshot_code"),
    (Changes, "__init__"),
    (Changes, "save"),
    (Metadata, "of"),
    (adapter, "reads_width"),
    (Rollback, "__call__"),
    (Rollback, "_undo"),
)
REPEATS = 100_000


def _seconds_each(function: Callable[[], object]) -> float:
    began = time.process_time()
    for _ in range(REPEATS):
        function()
    return (time.process_time() - began) / REPEATS


class Clock:
    def __init__(self) -> None:
        self.seconds, self.running, self.reading = 0.0, False, _seconds_each(time.process_time)

    def timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any) -> Any:
            if self.running:
                return function(*args)
            self.running, began = True, time.process_time()
            try:
                return function(*args)
            finally:
                self.seconds += time.process_time() - began - self.reading
                self.running = False

        return timed

    def around_calls(self) -> Callable[..., Any]:
        """Charge each call of a model for what surrounds it, which is too brief to time there."""
        call_with_salt = adapter.call_with_salt
        with build.seeded(0, "benchmark"):
            each = _seconds_each(lambda: call_with_salt(0, adapter._without_fast_paths, id, None))

        def charged(*args: Any) -> Any:
            self.seconds += each
            return call_with_salt(*args)

        return charged


def time_trial(trial: Trial) -> tuple[float, float]:
    """Return the seconds of the trial, and of its checks."""
    clock = Clock()
    with ExitStack() as patches:
        for owner, name in FUNCTIONS:
            patches.enter_context(patch.object(owner, name, clock.timed(getattr(owner, name))))
        patches.enter_context(patch.object(adapter, "call_with_salt", clock.around_calls()))
        began = time.process_time()
        run_stack([trial])
    return time.process_time() - began, clock.seconds


def main() -> None:
    print("| Study | Learner | T | Trial, s | Checks, s | Share |")
    print("|---" * 6 + "|")
    for name in STUDIES:
        study = read_study(ROOT / "examples" / f"{name}.yaml")
        trials = [
            Trial(x.settings, 0).with_attachments(study.context.attachments) for x in study.cells
        ]
        run_stack(trials[:1])  # A process's first trial also pays for imports.
        for trial in trials:
            whole, checks = time_trial(trial)
            size = next(trial.settings[key] for key in study.axes if key.startswith("learner."))
            cell = f"{name} | {size} | {trial.settings['data.train_length']}"
            print(f"| {cell} | {whole:.2f} | {checks:.3f} | {checks / whole:.1%} |", flush=True)
