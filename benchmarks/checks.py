"""The share of a trial's CPU time that goes to checking a user's model, on one core.

It is the time within the functions below, over the time of the whole trial. The rehearsal is not
part of a trial.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from models import adapter
from study.settings.study_file import read_study
from study.settings.trials import Trial
from study.support.imports import ROOT
from study.trial import own_models, run_stack, stack, state
from study.trial.checks.objective import objective_checked
from study.trial.learner_note import Note
from study.trial.phases import descent
from study.trial.python_state.isolation import Rollback

STUDIES = ("own_model", "hugging_face")
FUNCTIONS = (
    (stack, "check_trained"),
    (own_models, "remember_code"),
    (state, "Changes"),
    (state, "reset_code"),
    (state, "code_as_it_is"),
    (Note, "of"),
    (adapter.Adapter, "_penalty"),
)
# Of these, entering and leaving count, and the model's call between them does not.
BLOCKS = (
    (Rollback, "__call__"),
    (adapter, "salted"),
    (adapter, "_without_fast_paths"),
    (descent, "objective_checked"),
)


class Clock:
    def __init__(self) -> None:
        self.seconds, self.running = 0.0, False

    def function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any) -> Any:
            if self.running:
                return function(*args)
            self.running, began = True, time.process_time()
            try:
                return function(*args)
            finally:
                self.seconds += time.process_time() - began
                self.running = False

        return timed

    def block(self, block: Callable[..., Any]) -> Callable[..., Any]:
        @contextmanager
        def timed(*args: Any) -> Iterator[None]:
            manager = self.function(block)(*args)
            self.function(manager.__enter__)()
            if block is objective_checked:
                args[0].inspect = self.function(args[0].inspect)
            yield
            self.function(manager.__exit__)(None, None, None)

        return timed


def measured(trial: Trial) -> tuple[float, float]:
    """Return the seconds of the trial, and of its checks."""
    clock = Clock()
    with ExitStack() as patches:
        for places, timed in ((FUNCTIONS, clock.function), (BLOCKS, clock.block)):
            for owner, name in places:
                patches.enter_context(patch.object(owner, name, timed(getattr(owner, name))))
        began = time.process_time()
        run_stack([trial])
    return time.process_time() - began, clock.seconds


def main() -> None:
    print("| Study | Learner | T | Trial, s | Checks, s | Share |")
    print("|---" * 6 + "|")
    for name in STUDIES:
        study = read_study(ROOT / "examples" / f"{name}.yaml")
        trials = [Trial(x.settings, 0).carrying(study.context.attachments) for x in study.cells]
        run_stack(trials[:1])  # A process's first trial also pays for imports.
        for trial in trials:
            whole, checks = measured(trial)
            size = next(trial.settings[key] for key in study.axes if key.startswith("learner."))
            cell = f"{name} | {size} | {trial.settings['data.train_length']}"
            print(f"| {cell} | {whole:.2f} | {checks:.3f} | {checks / whole:.1%} |", flush=True)
