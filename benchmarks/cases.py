"""The cases on which a training step is measured, and our own steps on them."""

import warnings
from collections.abc import Callable, Collection
from itertools import product
from typing import Any, NamedTuple

import torch

from study.scheduling.stacks import group_into_stacks
from study.settings.spec import Spec
from study.settings.study_file.resources import Resources
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial.phases.descent import Descent
from study.trial.state import State

CPU = torch.device("cpu")
FAMILIES = ("deepset", "transformer", "ssm", "rnn")  # of the teachers
RESIDUAL = {
    "transformer": {"learner.heads": 1, "learner.positions": "learned"},
    "mamba": {},
    "deltanet": {},
    "gru": {},
}
ROUND = 20  # steps that are timed at once. They hold one refresh of SOAP's bases.

Round = Callable[[], object]  # takes `ROUND` steps of each of a case's learners


class Case(NamedTuple):
    """Five learners of their teachers' size or, given a width, a residual model on unique copy."""

    family: str
    T: int
    width: int | None = None

    @property
    def name(self) -> str:
        return f"{self.family}-{self.width or 'teacher'}-T{self.T}"

    @property
    def group(self) -> str:
        return self.family if self.width else "teachers"

    @property
    def seeds(self) -> int:
        return 1 if self.width else 5

    def trials(self, changes: dict[str, Any] | None = None) -> list[Trial]:
        given = {"teacher.family": self.family, "train.finish_steps": 0}  # the recipe quick
        if self.width:
            given = {"data.task": "unique_copy", "learner.family": self.family, "train.steps": 3000}
            given["learner.capacity"] = self.width
            for part in self.family.split("+"):
                given |= RESIDUAL[part]
        (cell,) = read_study(given | {"data.train_length": self.T} | (changes or {})).cells
        return [Trial(cell.settings, seed) for seed in range(self.seeds)]


CASES = [
    *(Case(family, T) for family, T in product(FAMILIES, (2, 10))),
    *(Case(family, T, width) for family, width, T in product(RESIDUAL, (16, 64), (10, 50))),
]


def select(wanted: Collection[str]) -> list[Case]:
    """Return the cases that are named, or whose group is. With no names, return all."""
    known = dict.fromkeys([case.group for case in CASES] + [case.name for case in CASES])
    if unknown := [name for name in wanted if name not in known]:
        raise ValueError(f"unknown: {', '.join(unknown)}; choose from {', '.join(known)}")
    return [case for case in CASES if not wanted or case.name in wanted or case.group in wanted]


def stacks_of(trials: list[Trial]) -> list[list[Trial]]:
    """Group trials as a study on one core would."""
    return group_into_stacks(trials, Resources(), on_gpu=False, slots=1)


def state_of(trials: list[Trial], device: torch.device = CPU) -> State:
    return State([Spec.of(trial) for trial in trials], device)


def warm_descent(trials: list[Trial], device: torch.device = CPU) -> Descent:
    """Return a stack's descent with its step recorded and checked. Call it in `tuned_process`."""
    descent = Descent(state_of(trials, device), warnings.warn)
    for steps in (ROUND, 4):
        descent.round(steps)
    return descent


def warm_descents(case: Case) -> list[Descent]:
    """Return a descent for each of the case's stacks."""
    return [warm_descent(stack) for stack in stacks_of(case.trials())]


def our_round(case: Case) -> Round:
    descents = warm_descents(case)

    def run() -> None:
        for descent in descents:
            assert descent.round(ROUND), "training has ended or diverged"

    return run
