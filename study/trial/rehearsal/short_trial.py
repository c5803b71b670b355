"""The rehearsal of a cell before a study starts: its rules, and a short trial by the usual code."""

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
from models.user_model.adapter import Adapter, BrokenRule
from study.settings.dotted import section
from study.settings.sections.train import MAX_FINISHED
from study.settings.spec import EvalSpec, Spec
from study.settings.trials import Trial
from study.support.errors import StudyError
from study.support.paths import COPY_PREFIX, with_original_paths
from study.support.privacy.secrets import one_line
from study.trial.build import build_learner, build_task, training_region, weight_grid
from study.trial.checks import tasks
from study.trial.checks.outputs import Probe
from study.trial.checks.tasks import Fingerprint
from study.trial.checks.untrained import check_constructor, check_untrained
from study.trial.host import CPU, trial_environment, tuned_process
from study.trial.least_squares.residuals import Residuals
from study.trial.phases.finish import check_finishable
from study.trial.phases.listing import FiniteClass, TooLarge
from study.trial.saved_weights import BETWEEN_ATTEMPTS, FOR_SNAPSHOTS, Metadata, refuse_lost_state
from study.trial.stack import run_stack
from study.trial.state import State
from study.trial.stored_learner import load_if_intact
from study.trial.tensors import as_real, cast
from study.trial.training import Observer
from study.trial.user_code.environment import load, seeded, user_environment
from study.trial.user_code.python_state.changes import reset_code

STEPS = 3  # Some faults show only in a second backward pass.
SEQUENCES = 16  # of the test, at each length
MOST_SAMPLED = 1024  # examples at the test length, among which the widest is sought
MOST_REHEARSED = 1000  # parameters of a learner that also rehearses a step of the exact finish


def rehearse(trial: Trial, trains: bool = True, elsewhere: Fingerprint | None = None) -> list[str]:
    """Return a trial's warnings, or raise `StudyError` with the setting at fault and the cause.

    A trial that only tests a stored learner has no training to lose, and takes no step.
    `elsewhere` is what `fingerprint` gave in another process.
    """
    rehearsal = _Rehearsal(trial)
    rehearsal.run(trains, elsewhere)
    return rehearsal.warnings


def fingerprint(trial: Trial) -> Fingerprint | None:
    """Return the fingerprint of a trial's task, or None on a crash, which a rehearsal explains."""
    with suppress(Exception), trial_environment(trial), torch.no_grad():
        spec = Spec.of(trial)
        return tasks.fingerprint(build_task(spec), spec.data.train_length)
    return None


def can_finish(trial: Trial) -> bool:
    """Return whether the exact finish can work on this trial's learner, with this trial's task.

    Any error counts against it. If the error is not the finish's own, the rehearsal explains it.
    """
    spec = Spec.of(trial)
    with suppress(Exception, SystemExit), trial_environment(trial):
        state = State([spec], CPU)
        check_finishable(state.learner)
        if sum(x.numel() for x in state.trained_weights()) > MAX_FINISHED:
            return False
        state.cast(torch.float64)
        batch = state.training_data.next(tasks.SEQUENCES)
        residuals = Residuals(state.learner, state.probe, spec.train.hidden_weight)
        residuals.jacobian(batch, torch.ones_like(residuals(batch)))
        return True
    return False


def parameter_count(trial: Trial) -> int:
    """Return the number of parameters that a trial's learner trains."""
    spec = Spec.of(trial)
    with trial_environment(trial):
        return _count_parameters(build_learner(spec, build_task(spec)))


def count_or_refusal(trial: Trial) -> int | StudyError:
    """Return `parameter_count`, or the error with which a rehearsal would refuse the trial."""
    rehearsal = _Rehearsal(trial)
    key = rehearsal.learner_key if "learner.digest" in trial.settings else rehearsal.task_key
    try:
        with rehearsal.errors_of(key):
            return parameter_count(trial)
    except StudyError as refusal:
        return refusal


def example_texts(trial: Trial, count: int) -> list[str]:
    """Return a few of the task's training examples, as text."""
    spec = Spec.of(trial)
    with trial_environment(trial), torch.no_grad():
        task, streams = build_task(spec), Streams([spec.seed], "examples")
        batch = task.sample(streams, spec.data.train_length, count, training_region(spec.data))
    return task.as_text(batch)


def _count_parameters(learner: Learner) -> int:
    return sum(as_real(p).numel() for p, _ in learner.stacked_parameters())


class _Rehearsal(Observer):
    def __init__(self, trial: Trial) -> None:
        self.trial, self.spec, self.test = trial, Spec.of(trial), EvalSpec.of(trial)
        self.settings, self.T = trial.settings, self.spec.data.train_length
        self.warnings: list[str] = []
        # For messages: the settings that the user would have to change for another learner or task.
        self.learner_key = "learner.mixer" if "learner.mixer" in self.settings else "learner.family"
        keys = ("teacher.family", "data.digits", "data.file", "data.task")
        self.task_key = next(key for key in keys if trial.settings.get(key))

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def run(self, trains: bool, elsewhere: Fingerprint | None) -> None:
        train, grid = self.spec.train, self.spec.learner.grid
        with tuned_process(threads=1), seeded(0, "checks"):
            self._import_user_code()
            reset_code()
            with user_environment(self.trial), torch.no_grad():
                with self.errors_of(self.task_key):
                    task, widest = self._checked_task(elsewhere)
                with self.errors_of(self.learner_key):
                    learner = self._checked_learner(task, widest)
                if train.finish_steps:
                    self._check_float64(task, learner)
                if train.optimizer == "listing" and grid:
                    with self.errors_of("learner.weight_step"):
                        FiniteClass(learner, weight_grid(grid))
        if trains and self.trial.user_code and train.optimizer != "listing":
            with self.errors_of(
                self.learner_key if isinstance(learner, Adapter) else self.task_key
            ):
                self._short_trial(_count_parameters(learner))

    def _import_user_code(self) -> None:
        for key in ("data.task", "teacher.family", self.learner_key):
            if code := self.trial.attachments.get(self.settings.get(key, "")):
                with self.errors_of(key), user_environment(self.trial, importing=False):
                    if isinstance(load(code), type) and key == "data.task" and not code.is_class:
                        raise BrokenRule("name the module in which this class is defined")

    def _checked_task(self, elsewhere: Fingerprint | None) -> tuple[Task, list[Batch]]:
        """Return the task, and its widest examples if they differ in width."""
        task, length = build_task(self.spec), self.test.length
        if self.spec.task.teacher:
            check_constructor(self.spec.task.teacher.model, task.shape)
        tasks.check_task(task, self.T, length, elsewhere)
        if self.spec.plan.curriculum and task.shortest == self.T:
            raise BrokenRule(f"train.curriculum needs several lengths, and it has only {self.T}")
        if tasks.looks_like_classes(task, length):
            self.warn(
                f"the labels of {self.settings['data.task']} are whole numbers, and are scored by "
                f"squared error. If they are class ids, write {tasks.TOKEN_TASK}"
            )
        streams, count = Streams([0], "checks"), min(self.test.sequences, MOST_SAMPLED)
        return task, task.widest(streams, self.T, length, count) if isinstance(task, Ragged) else []

    def _checked_learner(self, task: Task, widest: list[Batch]) -> Learner:
        with torch.enable_grad():  # as in a trial
            learner = build_learner(self.spec, task).eval()
        most = self.settings.get("learner.max_positions", math.inf)
        if (width := max((batch.tokens.shape[2] for batch in widest), default=0)) > most:
            raise BrokenRule(
                f"an example has {width} tokens, and learner.max_positions is {most}; raise that"
            )
        if isinstance(learner, Adapter):
            if self.spec.train.finish_steps:
                check_finishable(learner)
            batches = [tasks.sample_batch(task, n) for n in sorted({self.T, self.test.length})]
            probes = [Probe(batch, tasks.CUTS) for batch in (*batches, *widest)]
            random = self.settings["learner.random_at_test"]
            check_untrained(learner, task, self.spec, probes, random)
        if self.spec.train.hidden_weight:
            batch = task.sample(Streams([0], "checks"), self.T, tasks.SEQUENCES)
            if batch.hidden is None or learner.hidden(batch.tokens) is None:
                raise BrokenRule("train.hidden_weight needs hidden(x) of both teacher and learner")
        return learner

    def _check_float64(self, task: Task, learner: Learner) -> None:
        with self.errors_of(self.task_key), _in_float64(task):
            streams = Streams([0], "checks", dtype=torch.float64)
            batch = task.sample(streams, self.T, tasks.SEQUENCES)
        with self.errors_of(self.learner_key), _in_float64(learner):
            learner(batch.tokens)

    def _short_trial(self, parameters: int) -> None:
        """Train, test and save a short trial, and then load it again as `evaluate` would."""
        finishes = self.settings["train.finish_steps"] and parameters <= MOST_REHEARSED
        changes = {"train.steps": STEPS, "train.finish_steps": int(finishes), "train.restarts": 0}
        if size := self.settings["data.train_size"]:
            changes["data.train_size"] = min(size, MOST_SAMPLED)
        changes |= {"eval.sequences": SEQUENCES, "eval.snapshots": 0, "train.max_steps": 0}
        short = replace(self.trial, settings=self.settings | changes)
        (finished,) = run_stack([short], observer=self)
        if self.spec.plan.seeks_fit:
            refuse_lost_state(finished.weights, *BETWEEN_ATTEMPTS)
        if self.test.snapshots > 1:
            refuse_lost_state(finished.weights, *FOR_SNAPSHOTS)
        with trial_environment(short):
            if not finished.record.diverged and not load_if_intact(short, finished, CPU):
                lost = Metadata.parse(finished.weights).lost
                raise BrokenRule(
                    "it gives other outputs once it is saved and loaded, as training changes "
                    f"{', '.join(lost) or 'something that we cannot find'}; keep that in a buffer, "
                    "or in attributes that hold numbers, tensors and containers"
                )

    @contextmanager
    def errors_of(self, key: str) -> Iterator[None]:
        """Turn any error into a `StudyError` that names the setting `key` and the user's line."""
        try:
            yield
        except (Exception, SystemExit) as error:
            cause = str(error) if isinstance(error, BrokenRule | TooLarge) else one_line(error)
            frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
            if theirs := [frame for frame in frames if COPY_PREFIX in frame.filename]:
                cause += f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})"
            if isinstance(error, ModuleNotFoundError) and theirs:
                cause += "; install it or, if it is a file of yours, list it under files"
            remote = not all(code.local for code in self.trial.user_code)
            if isinstance(error, FileNotFoundError) and remote:
                cause += "; a file travels to a cluster only if the study lists it under files"
            if arguments := section(self.settings, f"{key.partition('.')[0]}.args"):
                cause += ". Its arguments: " + ", ".join(f"{k}={x!r}" for k, x in arguments.items())
            cause = with_original_paths(cause)
            raise StudyError(f"{key}: {self.settings[key]}: {cause}") from None


@contextmanager
def _in_float64(module: torch.nn.Module) -> Iterator[None]:
    try:
        cast(module, torch.float64)
        yield
    except RuntimeError as error:
        raise BrokenRule(
            "the exact finish needs it to run in float64, so give each tensor that it makes or "
            f"keeps the dtype of its input, as with .to(x.dtype). It raised {one_line(error)}"
        ) from None
