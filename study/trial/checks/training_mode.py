"""Checking that a new learner of the user's does not look ahead only while it trains."""

from contextlib import suppress

import torch
from torch import Tensor

from data import Task
from models.adapter import Adapter
from study.settings.spec import Spec
from study.trial.checks.causality import Function, check_causal, scored_in
from study.trial.checks.untrained import Steps, nudged
from study.trial.devices import CPU
from study.trial.user_code.global_generators import GlobalGenerators

SEQUENCES = 4  # each of which has its tokens changed after another position


class _Draws(Exception):
    """The model is random, and later tokens may change which draws the earlier ones get."""


def check_causal_in_training(learner: Adapter, task: Task, spec: Spec) -> None:
    """Raise `BrokenRule` if it looks ahead in training mode, as the test would score another model.

    Batch normalization and an expert's capacity may use the whole batch in training. So torch's
    own layers are in eval mode here, and each sequence passes alone.
    """
    steps, generators = Steps(learner, task, spec), GlobalGenerators(CPU)

    def alone(x: Tensor) -> Tensor:
        with steps.undone():
            for layer in learner.modules():
                if type(layer).__module__.startswith("torch.") and not any(layer.children()):
                    layer.eval()
            before, y = generators.state_dict(), learner.outputs(x).detach().clone()
            if not all(map(torch.equal, before.values(), generators.state_dict().values())):
                raise _Draws
            return y

    def apply(x: Tensor) -> Tensor:
        return torch.cat([alone(sequence) for sequence in x.split(1, 3)], 3)

    longest = scored_in(steps.first).sum((0, 1, 2)).argsort(stable=True)[-SEQUENCES:]
    function = Function(apply, "in training mode, it", steps.trained)
    # A normalization raises ValueError if it needs more than one sequence.
    with nudged(steps.trained), suppress(_Draws, ValueError):
        check_causal(function, task, steps.first.picked(longest), SEQUENCES, thorough=False)
