"""Errors on the training distribution: the only ones that may steer training or tuning."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from data import Batch
from data.training_data import TrainingSet
from models import Learner
from study.settings.estimates import EVAL_CHUNK
from study.trial.build import training_region
from study.trial.state import State
from study.trial.user_code.environment import seeded

VALIDATION_SEQUENCES = 512
TRAINING_DRAWS = 2048  # from a data set's training examples, which may be far more


@contextmanager
def eval_mode(state: State, learner: Learner) -> Iterator[None]:
    """Put the learner in eval mode, and afterwards give it back its mode and its random stream."""
    # A model of the user's draws from the global generators instead.
    draws = seeded(state.spec.seed, "test", state.device) if state.spec.has_user_model else None
    was_training, uniform = learner.training, learner.uniform
    with torch.no_grad(), draws or nullcontext():
        learner.eval()
        yield
        learner.train(was_training).uniform = uniform


def validation_nmse(state: State) -> Tensor:
    """Return each member's normalized error on fresh sequences with clean labels."""
    return _nmse(state, _drawn(state, state.task.sample_fresh, VALIDATION_SEQUENCES))


def fit_check_nmse(state: State, count: int) -> Tensor:
    """Return the worse of each member's errors over all training lengths, and at T alone.

    Each is on `count` sequences that no other check has. A mean alone could hide a failure at T,
    from where the horizon counts.
    """
    purpose = f"check of {count} in attempt {state.spec.attempt}, step {state.history.step}"
    samples = {"all": state.task.sample_fresh, "longest": state.task.sample_longest}
    errors = (_nmse(state, _drawn(state, x, count, f"{purpose}, {k}")) for k, x in samples.items())
    return torch.maximum(*errors).cpu()


def _drawn(
    state: State, sample: Callable[..., Batch], count: int, purpose: str = "validation"
) -> Iterator[Batch]:
    streams = state.streams(purpose)
    length, region = state.spec.data.train_length, training_region(state.spec.data)
    for _ in range(0, count, 2 * EVAL_CHUNK):
        yield sample(streams, length, 2 * EVAL_CHUNK, region)


def train_nmse(state: State) -> Tensor | None:
    """Return each member's normalized error on a finite training set, if there is one."""
    if state.task.finite:
        return _nmse(state, _drawn(state, state.task.sample, TRAINING_DRAWS))
    if state.spec.data.train_size and isinstance(source := state.training_data, TrainingSet):
        return _nmse(state, source.parts())
    return None


def _nmse(state: State, batches: Iterable[Batch]) -> Tensor:
    """Return the summed error over the baseline's or, for constant labels, the mean error."""
    meter = state.task.meter()
    with eval_mode(state, state.learner):
        state.learner.uniform = state.streams("learner draws in validation").uniform
        for batch in batches:
            meter.add(state.task.predict(state.learner, batch, free_running=False).y, batch)
    sums = meter.pooled()
    baseline = sums["baseline"].where(sums["baseline"] != 0, meter.count.shape[1])
    return (sums["error"] / baseline).nan_to_num(torch.inf, torch.inf)
