"""A few of a task's training examples, as text."""

import torch

from data import Streams
from study.settings.spec import Spec
from study.settings.trials import Trial
from study.trial.build import build_task, training_region


def examples(trial: Trial, count: int) -> list[str]:
    spec = Spec.of(trial)
    task, streams = build_task(spec), Streams([spec.seed], "examples")
    with torch.no_grad():
        batch = task.sample(streams, spec.data.train_length, count, training_region(spec.data))
    return task.spell(batch)
