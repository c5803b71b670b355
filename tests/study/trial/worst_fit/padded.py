"""Exact fits that need no training: the teacher's own weights, with spare units at zero."""

import torch

from study.settings.spec import EvalSpec, Spec
from study.store.formats import FinishLog
from study.trial import CPU
from study.trial.attempts import attempts_of, with_fields
from study.trial.evaluations.measure import measure
from study.trial.state import State
from tests.helpers import trial


def padded_teacher(family, size=3, spare=0, T=2, seed=0, changes=None):
    """A trial, and its state in float64."""
    sizes = dict.fromkeys(("teacher.state_dim", "teacher.width", "data.dim"), size)
    given = {"train.recipe": "exact", "learner.capacity": size + spare, "data.train_length": T}
    made = trial(family, seed, sizes | given | (changes or {}))
    state = State([Spec.of(made)], CPU)
    state.cast(torch.float64)
    teacher = state.task.f.state_dict()
    for name, x in state.learner.state_dict().items():
        x.zero_()[tuple(map(slice, teacher[name].shape))] = teacher[name]
    return made, state


def as_finished(made, state):
    """The state's learner, stored and tested as if training had ended there."""
    state.history.add_round(1, torch.zeros(1))
    (attempt,) = attempts_of([made], state)
    (measured,) = measure(state, EvalSpec.of(made))
    finish = FinishLog(errors=[0.0], ending="exact")
    return with_fields(attempt.finished, measurements=measured, finish=finish)
