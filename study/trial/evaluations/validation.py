"""Errors on the training distribution: the only ones that may steer training or tuning."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from data import Batch, Streams
from data.feeds import FiniteFeed
from models import Learner
from study.settings.footprint import EVAL_CHUNK
from study.trial.build import training_region
from study.trial.state import State

VALIDATION_SEQUENCES = 512


@contextmanager
def testing(learner: Learner) -> Iterator[None]:
    """The caller gives the learner a stream of its own, so that training's is left as it was."""
    was_training, uniform = learner.training, learner.uniform
    with torch.no_grad():
        learner.eval()
        yield
        learner.train(was_training).uniform = uniform


def validation_nmse(state: State) -> Tensor:
    """(stack,), on fresh sequences with clean labels."""
    streams = Streams(state.seeds, "validation", state.device, dtype=state.dtype)
    length, region = state.spec.data.train_length, training_region(state.spec.data)
    parts = range(0, VALIDATION_SEQUENCES, 2 * EVAL_CHUNK)
    return _nmse(state, (state.task.sample(streams, length, 2 * EVAL_CHUNK, region) for _ in parts))


def train_nmse(state: State) -> Tensor | None:
    """(stack,), on a finite training set itself. None where the data are endless."""
    if not state.spec.data.train_size:
        return None
    feed = state.feed()
    assert isinstance(feed, FiniteFeed)
    return _nmse(state, feed.parts())


def _nmse(state: State, batches: Iterable[Batch]) -> Tensor:
    """The error summed over positions, over the baseline's."""
    meter = state.task.meter()
    draws = Streams(state.seeds, "learner draws in validation", state.device, dtype=state.dtype)
    with testing(state.learner):
        state.learner.uniform = draws.uniform
        for batch in batches:
            meter.add(state.task.predict(state.learner, batch, free_running=False).y, batch)
    sums = meter.pooled()
    return (sums["error"] / sums["baseline"]).nan_to_num(torch.inf, torch.inf)
