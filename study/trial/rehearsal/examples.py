"""A few of a task's training examples, as text."""

import torch

from data import Streams
from study.settings.spec import Spec
from study.settings.trials import Trial
from study.trial.build import build_task, training_region
from study.trial.host import tuned_process
from study.trial.user_code.loading import user_environment


def example_texts(trial: Trial, count: int) -> list[str]:
    spec = Spec.of(trial)
    with tuned_process(threads=1), user_environment(trial), torch.no_grad():
        task, streams = build_task(spec), Streams([spec.seed], "examples")
        batch = task.sample(streams, spec.data.train_length, count, training_region(spec.data))
    return task.as_text(batch)
