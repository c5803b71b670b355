"""Trying the user's own models, tasks and data, and sizing up a class, before a study starts."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from data import Streams, Task
from data.labelled import Labelled
from data.teacher import TeacherTask
from models import Learner
from models.adapter import Adapter, batch_first
from study.settings.spec import EvalSpec, Spec
from study.settings.trials import Trial
from study.support.errors import StudyError
from study.support.secrets import one_line
from study.trial.build import build_learner, build_task, weight_grid
from study.trial.census import FiniteClass, TooLarge
from study.trial.own_code import forget, seeded

MAX_LENGTH = 1024
SEQUENCES = 7
ROUNDING = 1e-4  # of the outputs' size: a change below it is no dependence
# Noise of this size is added to each weight, as a weight that starts at zero could hide a path that
# looks ahead.
NUDGE = 0.05

Map = Callable[[Tensor], Tensor | None]


class Unfit(Exception):
    """Code that runs, and breaks a rule."""


def check(trial: Trial, source: str) -> None:
    """Raises `StudyError` with the key and the cause."""
    spec = Spec.of(trial)
    lengths = {min(n, MAX_LENGTH) for n in (spec.data.train_length, EvalSpec.of(trial).length)}
    # For messages: the key that the user would have to change.
    labeller = next(
        k for k in ("teacher.family", "data.digits", "data.task") if trial.settings.get(k)
    )
    with torch.no_grad(), seeded(0, "checks"):
        with _blaming(labeller, trial, source):
            task = build_task(spec)
            for length in lengths:
                _check_task(task, length)
            _check_repeatable(task, trial, min(lengths))
        with _blaming("learner.family", trial, source):
            learner = build_learner(spec, task)
            if isinstance(learner, Adapter):
                _check_trainable(learner)
                for length in lengths:
                    _check_model(learner, task, length)
            batch = task.sample(Streams([0], "checks"), min(lengths), SEQUENCES)
            stateless = batch.hidden is None or learner.hidden(batch.tokens) is None
            if spec.train.hidden_weight and stateless:
                raise Unfit("train.hidden_weight needs hidden(x) of both teacher and learner")
        if spec.train.finish_steps:
            with _blaming(labeller, trial, source), _in_float64():
                streams = Streams([0], "checks", dtype=torch.float64)
                batch = task.double().sample(streams, min(lengths), SEQUENCES)
            with _blaming("learner.family", trial, source), _in_float64():
                learner.double().eval()(batch.tokens)
        if spec.train.optimizer == "listing" and spec.learner.grid:
            with _blaming("learner.weight_step", trial, source):
                FiniteClass(learner, weight_grid(spec.learner.grid))


def parameter_count(trial: Trial) -> int:
    """Those that the learner trains."""
    spec = Spec.of(trial)
    return sum(p.numel() for p, _ in build_learner(spec, build_task(spec)).stacked_parameters())


@contextmanager
def _in_float64() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise Unfit(
            "the exact finish needs it to run in float64, so give each tensor that it makes or "
            f"keeps the dtype of its input, as with .to(x.dtype). It raised {one_line(error)}"
        ) from None


@contextmanager
def _blaming(key: str, trial: Trial, source: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, Unfit | TooLarge) else one_line(error)
        theirs = [f for f in traceback.extract_tb(error.__traceback__) if "own-code-" in f.filename]
        line = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
        raise StudyError(f"{source}: {key}: {trial.settings[key]}: {cause}{line}") from None


def _check_task(task: Task, length: int) -> None:
    if isinstance(task, TeacherTask) and isinstance(task.f, Adapter):
        _check_model(task.f, task, length)
    if isinstance(task, Labelled):
        _check_causal(lambda x: batch_first(task.label, x), task, length, "it")
        if not task.sample(Streams([0], "checks"), length, SEQUENCES).labels.isfinite().all():
            raise Unfit(f"its labels are not finite at length {length}")


def _check_repeatable(task: Task, trial: Trial, length: int) -> None:
    for code in trial.attachments.values():
        forget(code)
    first, second = (
        made.sample(Streams([0], "checks"), length, SEQUENCES).labels
        for made in (task, build_task(Spec.of(trial)))
    )
    if not torch.allclose(first, second, rtol=ROUNDING, equal_nan=True):
        raise Unfit(
            "it gives other labels each time it is loaded, so every worker would have another "
            "task; give its random generator a seed"
        )


def _check_trainable(learner: Learner) -> None:
    weights = [p for p, _ in learner.stacked_parameters()]
    if not weights:
        raise Unfit("it has no parameter to train")
    if kinds := {p.dtype for p in weights} - {torch.float32}:
        raise Unfit(f"its parameters must be float32, not {kinds.pop()}; see torch.view_as_complex")
    for p in weights:
        p.add_(torch.randn_like(p), alpha=NUDGE)


def _check_model(model: Learner, task: Task, length: int) -> None:
    model.eval()
    features = model(task.sample(Streams([0], "checks"), length, SEQUENCES).tokens).y.shape[1]
    if features != task.output_dim:
        raise Unfit(f"it returns {features} features, and output_dim is {task.output_dim}")
    _check_causal(lambda x: model(x).y, task, length, "it")
    _check_causal(model.hidden, task, length, "its hidden(x)")


def _check_causal(apply: Map, task: Task, length: int, subject: str) -> None:
    streams = Streams([0], "checks")
    x, other = (task.sample(streams, length, SEQUENCES).tokens for _ in range(2))
    if (y := apply(x)) is None:
        return
    length = x.shape[2]  # A token task's sequence holds its answer too.
    allowed = ROUNDING * y.abs().amax((0, 1, 3), keepdim=True)

    def moves(kept: Tensor) -> bool:
        """Whether outputs move where the tokens are kept, when the other tokens change."""
        changed = apply(torch.where(kept, x, other))
        assert changed is not None
        return bool((((changed - y).abs() > allowed) & kept).any())

    t, sequence = torch.arange(1, length + 1).view(-1, 1), torch.arange(SEQUENCES)
    if moves(t > 0):
        raise Unfit(f"{subject} gives different outputs for the same tokens, even in eval mode")
    if moves(sequence == SEQUENCES // 2):
        raise Unfit(
            f"{subject} mixes the sequences of a batch; does a layer need batch_first=True?"
        )
    for cut in sorted({*range(1, min(length, 9)), length // 2, length - 1} - {0}):
        if moves(t <= cut):
            raise Unfit(
                f"{subject} looks ahead: outputs up to position {cut} change with later tokens, "
                "so its errors would mean nothing"
            )
