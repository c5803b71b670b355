"""Errors on the training distribution: the only ones that may steer training or tuning."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from data import Batch, Streams
from data.feeds import FiniteFeed
from models import Learner
from study.settings.estimates import EVAL_CHUNK
from study.trial.build import training_region
from study.trial.state import State
from study.trial.user_code.loading import seeded

VALIDATION_SEQUENCES = 512
TRAINING_DRAWS = 2048  # from a data set's training examples, which may be far more


@contextmanager
def testing(state: State, learner: Learner) -> Iterator[None]:
    """The caller gives the learner a stream of its own, so that training's is left as it was.

    A model of the user's draws from the global generators instead, which are seeded here.
    """
    draws = seeded(state.spec.seed, "test", state.device) if state.spec.has_own_model else None
    was_training, uniform = learner.training, learner.uniform
    with torch.no_grad(), draws or nullcontext():
        learner.eval()
        yield
        learner.train(was_training).uniform = uniform


def validation_nmse(state: State) -> Tensor:
    """(stack,), on fresh sequences with clean labels."""
    return _nmse(state, _drawn(state, state.task.sample_fresh, VALIDATION_SEQUENCES))


def _drawn(state: State, sample: Callable[..., Batch], count: int) -> Iterator[Batch]:
    streams = Streams(state.seeds, "validation", state.device, dtype=state.dtype)
    length, region = state.spec.data.train_length, training_region(state.spec.data)
    for _ in range(0, count, 2 * EVAL_CHUNK):
        yield sample(streams, length, 2 * EVAL_CHUNK, region)


def train_nmse(state: State) -> Tensor | None:
    """(stack,), on a finite training set itself. None where the data are endless."""
    if state.task.finite:
        return _nmse(state, _drawn(state, state.task.sample, TRAINING_DRAWS))
    if not state.spec.data.train_size:
        return None
    feed = state.feed()
    assert isinstance(feed, FiniteFeed)
    return _nmse(state, feed.parts())


def _nmse(state: State, batches: Iterable[Batch]) -> Tensor:
    """The error summed over positions, over the baseline's. For constant labels, its mean."""
    meter = state.task.meter()
    draws = Streams(state.seeds, "learner draws in validation", state.device, dtype=state.dtype)
    with testing(state, state.learner):
        state.learner.uniform = draws.uniform
        for batch in batches:
            meter.add(state.task.predict(state.learner, batch, free_running=False).y, batch)
    sums = meter.pooled()
    baseline = sums["baseline"].where(sums["baseline"] != 0, meter.count.shape[1])
    return (sums["error"] / baseline).nan_to_num(torch.inf, torch.inf)
