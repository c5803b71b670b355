"""Trying a cell out before a study starts: its rules, and then a short trial by the usual code."""

import math
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import torch

from data import Batch, Streams, Task
from data.tokens.ragged import Ragged
from models import Learner
from models.adapter import Adapter, BrokenRule
from study.settings import training
from study.settings.dotted import section
from study.settings.spec import EvalSpec, Spec
from study.settings.trials import Trial
from study.support.copies import PREFIX, as_on_the_users_machine
from study.support.errors import StudyError
from study.support.secrets import one_line
from study.trial import host
from study.trial.build import build_learner, build_task, weight_grid
from study.trial.checks import tasks
from study.trial.checks.outputs import Probe, check_outputs
from study.trial.checks.seeds import check_constructor, check_unshared
from study.trial.checks.tasks import Fingerprint
from study.trial.checks.trained import cure_for_randomness
from study.trial.checks.training_mode import check_causal_in_training
from study.trial.checks.untrained import check_training, nudged
from study.trial.devices import CPU
from study.trial.least_squares.residuals import Residuals
from study.trial.observer import Observer
from study.trial.phases.finish import check_finishable
from study.trial.phases.finite_class import FiniteClass, TooLarge
from study.trial.retesting import reproducing
from study.trial.stack import run_stack
from study.trial.state import State
from study.trial.user_code.loading import load, seeded, user_environment
from study.trial.user_code.python_state.isolation import reset_code
from study.trial.weights import as_real, cast
from study.trial.weights_metadata import Note

STEPS = 3  # Some faults show only in a second backward pass.
SEQUENCES = 16  # of the test, at each length
MOST_SAMPLED = 1024  # examples at the test length, among which the widest is sought
MAX_FINISHED = 1000  # parameters of a learner that also rehearses a step of the exact finish
LEARNER = "learner.family"


class _Warnings(Observer):
    def __init__(self) -> None:
        self.texts: list[str] = []

    def warn(self, text: str) -> None:
        self.texts.append(text)


def rehearse(trial: Trial, trains: bool = True, elsewhere: Fingerprint | None = None) -> list[str]:
    """Returns warnings, or raises `StudyError` with the key and the cause.

    A trial that only tests a stored learner has no training to lose, and takes no step.
    `elsewhere` is what `fingerprint` gave in another process.
    """
    spec, heard = Spec.of(trial), _Warnings()
    # For messages: the key that the user would have to change.
    keys = ("teacher.family", "data.digits", "data.file", "data.task")
    labeller = next(key for key in keys if trial.settings.get(key))
    with host.tuned_process(threads=1), seeded(0, "checks"):
        _import(trial)
        reset_code()
        with user_environment(trial), torch.no_grad():
            with _blaming(labeller, trial):
                task = _checked_task(trial, elsewhere, heard)
                widest = _widest(trial, task)
            with _blaming(LEARNER, trial):
                learner = _checked_learner(trial, task, widest)
            if spec.train.finish_steps:
                _check_float64(trial, task, learner, labeller)
            if spec.train.optimizer == "listing" and spec.learner.grid:
                with _blaming("learner.weight_step", trial):
                    FiniteClass(learner, weight_grid(spec.learner.grid))
    if trains and trial.own_code and spec.train.optimizer != "listing":
        with _blaming(LEARNER if isinstance(learner, Adapter) else labeller, trial):
            _short_trial(trial, _size(learner), heard)
    return heard.texts


def fingerprint(trial: Trial) -> Fingerprint | None:
    """Of its task. None if that crashes, which the rehearsal then explains."""
    with (
        suppress(Exception),
        host.tuned_process(threads=1),
        user_environment(trial),
        torch.no_grad(),
    ):
        return tasks.fingerprint(build_task(Spec.of(trial)), trial.settings["data.train_length"])
    return None


def can_finish(trial: Trial) -> bool:
    """Return whether the exact finish can work on this trial's learner, with this trial's task.

    Any error counts against it. If the error is not the finish's own, the rehearsal explains it.
    """
    spec = Spec.of(trial)
    with suppress(Exception, SystemExit), host.tuned_process(threads=1), user_environment(trial):
        state = State([spec], CPU)
        check_finishable(state.learner)
        if sum(x.numel() for x in state.trained()) > training.MAX_FINISHED:
            return False
        state.cast(torch.float64)
        batch = state.feed().next(tasks.SEQUENCES)
        residuals = Residuals(state.learner, state.probe, spec.train.hidden_weight)
        residuals.jacobian(batch, torch.ones_like(residuals(batch)))
        return True
    return False


def parameter_count(trial: Trial) -> int:
    """Those that the learner trains."""
    spec = Spec.of(trial)
    with host.tuned_process(threads=1), user_environment(trial):
        return _size(build_learner(spec, build_task(spec)))


def _size(learner: Learner) -> int:
    return sum(as_real(p).numel() for p, _ in learner.stacked_parameters())


def _import(trial: Trial) -> None:
    for key in ("data.task", "teacher.family", LEARNER):
        if code := trial.attachments.get(trial.settings.get(key, "")):
            with _blaming(key, trial), user_environment(trial, importing=False):
                found = load(code)
                if key == "data.task" and isinstance(found, type) and not code.is_class:
                    raise BrokenRule("name the module in which this class is defined")


def _checked_task(trial: Trial, elsewhere: Fingerprint | None, heard: Observer) -> Task:
    spec, test = Spec.of(trial), EvalSpec.of(trial)
    task, T = build_task(spec), spec.data.train_length
    if spec.task.teacher:
        check_constructor(spec.task.teacher.model, task.shape)
    tasks.check_labels(task, T, test.length)
    tasks.check_repeatable(task, T, elsewhere)
    if tasks.ignores_length(task, T, test.length):
        raise BrokenRule(
            f"it gives the same examples at length {test.length} as at {T}, so the test would "
            "hold nothing longer than training"
        )
    if tasks.looks_like_classes(task, test.length):
        heard.warn(
            f"the labels of {trial.settings['data.task']} are whole numbers, and are scored by "
            f"squared error. If they are class ids, write {tasks.TOKEN_TASK}"
        )
    return task


def _widest(trial: Trial, task: Task) -> list[Batch]:
    if not isinstance(task, Ragged):
        return []
    test, T = EvalSpec.of(trial), trial.settings["data.train_length"]
    return task.widest(Streams([0], "checks"), T, test.length, min(test.sequences, MOST_SAMPLED))


def _checked_learner(trial: Trial, task: Task, widest: list[Batch]) -> Learner:
    spec, test = Spec.of(trial), EvalSpec.of(trial)
    with torch.enable_grad():  # as in a trial
        learner, T = build_learner(spec, task).eval(), spec.data.train_length
    most = trial.settings.get("learner.max_positions", math.inf)
    if (width := max((batch.tokens.shape[2] for batch in widest), default=0)) > most:
        cause = f"an example has {width} tokens, and learner.max_positions is {most}; raise that"
        raise BrokenRule(cause)
    if isinstance(learner, Adapter):
        if spec.train.finish_steps:
            check_finishable(learner)
        check_constructor(spec.learner, task.shape)
        check_unshared(learner, build_learner(spec, task))
        check_training(learner, task, spec)
        batches = [*(tasks.drawn(task, length) for length in sorted({T, test.length})), *widest]
        probes = [Probe(batch, tasks.CUTS) for batch in batches]
        random = trial.settings["learner.random_at_test"]
        with nudged(p for p, _ in learner.stacked_parameters()):
            check_outputs(learner, task, probes, "it", random, cure_for_randomness(random))
        check_causal_in_training(learner, task, spec)
    if spec.train.hidden_weight:
        batch = task.sample(Streams([0], "checks"), T, tasks.SEQUENCES)
        if batch.hidden is None or learner.hidden(batch.tokens) is None:
            raise BrokenRule("train.hidden_weight needs hidden(x) of both teacher and learner")
    return learner


def _check_float64(trial: Trial, task: Task, learner: Learner, labeller: str) -> None:
    with _blaming(labeller, trial), _in_float64():
        cast(task, torch.float64)
        streams = Streams([0], "checks", dtype=torch.float64)
        batch = task.sample(streams, trial.settings["data.train_length"], tasks.SEQUENCES)
    with _blaming(LEARNER, trial), _in_float64():
        cast(learner, torch.float64)
        learner(batch.tokens)


def _short_trial(trial: Trial, parameters: int, heard: Observer) -> None:
    """It trains, is tested and is saved. Then it is loaded again, as `evaluate` would."""
    finishes = trial.settings["train.finish_steps"] and parameters <= MAX_FINISHED
    changes = {"train.steps": STEPS, "train.finish_steps": int(finishes), "train.restarts": 0}
    if trial.settings["data.train_size"]:
        changes["data.train_size"] = min(trial.settings["data.train_size"], MOST_SAMPLED)
    short = replace(trial, settings=trial.settings | changes | {"eval.sequences": SEQUENCES})
    (finished,) = run_stack([short], observer=heard)
    with host.tuned_process(threads=1), user_environment(short):
        if not finished.record.diverged and not reproducing(short, finished, CPU):
            lost = ", ".join(Note.parse(finished.weights).lost) or "something that we cannot find"
            raise BrokenRule(
                f"it gives other outputs once it is saved and loaded, as training changes {lost}; "
                "keep that in a buffer, or in attributes that hold numbers, tensors and containers"
            )


@contextmanager
def _in_float64() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise BrokenRule(
            "the exact finish needs it to run in float64, so give each tensor that it makes or "
            f"keeps the dtype of its input, as with .to(x.dtype). It raised {one_line(error)}"
        ) from None


@contextmanager
def _blaming(key: str, trial: Trial) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, BrokenRule | TooLarge) else one_line(error)
        frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
        if theirs := [frame for frame in frames if PREFIX in frame.filename]:
            cause += f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})"
        if isinstance(error, ModuleNotFoundError) and theirs:
            cause += "; install it or, if it is a file of yours, list it under files"
        if isinstance(error, FileNotFoundError) and not all(c.local for c in trial.own_code):
            cause += "; a file travels to a cluster only if the study lists it under files"
        arguments = section(trial.settings, f"{key.partition('.')[0]}.args")
        if given := ", ".join(f"{name}={x!r}" for name, x in arguments.items()):
            cause += f". Its arguments: {given}"
        cause = as_on_the_users_machine(cause)
        raise StudyError(f"{key}: {trial.settings[key]}: {cause}") from None
