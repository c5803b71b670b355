"""From a trial's spec to its task and its learner, each as a stack of one on the CPU."""

import copy
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data import Streams, Task
from data.regions import EVERYWHERE, UNSEEN, Band, Corners, Region
from data.streams import generator
from data.teacher import PROBE_SEQUENCES, Teachers, probe_tokens
from data.tokens.data_set import Examples
from data.vectors import Tokens, Vocabulary
from models import Learner, Shape
from models.adapter import defaults_kept
from models.layers import Linear
from models.weight_grid import WeightGrid
from study.settings.datasets.splits import Split
from study.settings.resolve import band_share
from study.settings.spec import DataSpec, EvalSpec, GridSpec, ModelSpec, Spec, TeacherSpec
from study.settings.user_files.attachments import Attachment, file_digest
from study.support.imports import internal
from study.trial.user_code.construction import own_model
from study.trial.user_code.loading import load, seeded


def weight_grid(spec: GridSpec) -> WeightGrid:
    return WeightGrid(spec.weight_step, spec.weight_limit)


def build_task(spec: Spec) -> Task:
    wanted = spec.task
    parts = {k: _checked(x) if isinstance(x, Attachment) else x for k, x in wanted.options.items()}
    if wanted.code:
        parts = {"own": _own_task(wanted.code, parts, called=not wanted.tokens)}
    if split := wanted.split:
        parts = {"words": split.words, "parts": _encoded(split), "given_test": split.given_test}
    if wanted.tokens:
        dim, words = wanted.tokens.dim, wanted.tokens.vocabulary
        parts["tokens"] = tokens = Vocabulary(dim, words, wanted.seed) if words else Tokens(dim)
        if wanted.teacher:
            parts["teachers"] = _teachers(wanted.teacher, tokens, wanted.seed)
    task: Task = internal(wanted.builder)(**parts)
    return task


def _own_task(code: Attachment, options: dict[str, object], called: bool) -> Any:
    """A class is called here, under a fixed seed, so that all trials have the same task."""
    own = partial(load(code), **copy.deepcopy(options))
    with seeded(0, "task"), defaults_kept():
        return own() if called else own


@lru_cache(2)
def _encoded(split: Split) -> list[Examples]:
    return [Examples(part, split.words) for part in (split.training, split.fit, split.test)]


def _checked(file: Attachment) -> Path:
    if file_digest(Path(file.path)) != file.digest:
        raise ValueError(f"{file.path} is not the file that the study was given")
    return Path(file.path)


def _teachers(spec: TeacherSpec, tokens: Tokens, seed: int) -> Teachers:
    probe = probe_tokens(tokens, seed)
    f = _teacher(spec.model, seed, "teacher", probe)
    g = _teacher(spec.gap_model, seed, "gap teacher", probe) if spec.gap_model else None
    return Teachers(f, g, spec.gap, probe)


def _teacher(spec: ModelSpec, seed: int, purpose: str, probe: Tensor) -> Learner:
    teacher = _model(spec, Shape(probe.shape[1], probe.shape[1]), probe[..., :8], seed, purpose)
    teacher.draw_as_teacher(generator(seed, purpose), probe)
    if spec.grid:
        weight_grid(spec.grid).round_teacher(teacher)
    return teacher.eval()


def build_learner(spec: Spec, task: Task) -> Learner:
    """Untrained. It draws its weights on training tokens, so no test token shapes it."""
    purpose = f"learner, attempt {spec.attempt}" if spec.attempt else "learner"
    streams, region = Streams([spec.seed], "learner probe"), training_region(spec.data)
    probe = task.sample(streams, spec.data.train_length, PROBE_SEQUENCES // 2, region)
    first = probe.tokens[..., : spec.train.batch_size]
    learner = _model(spec.learner, task.shape, first, spec.seed, purpose, learns=True)
    learner.draw_as_learner(generator(spec.seed, purpose), probe.tokens)
    return learner


def _model(
    spec: ModelSpec, shape: Shape, first: Tensor, seed: int, purpose: str, learns: bool = False
) -> Learner:
    """Whatever a constructor draws from the global generators follows from the seed.

    `first` is a batch on which a model of the user's can make its lazy layers.
    """
    if isinstance(spec.builder, str):
        with seeded(seed, purpose):
            model: Learner = internal(spec.builder).build(shape, **spec.options)
        for name, x in model.state_dict().items():
            if x.shape[:1] != (1,):
                raise TypeError(f"{name} must start with the stack's dimension, which is 1 here")
        return model
    return own_model(load(spec.builder), spec.options, shape, first, seed, purpose, learns)


def build_state_probe(spec: Spec, task: Task, learner: Learner) -> Linear | None:
    """For `train.hidden_weight`: a map from the learner's state to one of the teacher's size."""
    if not spec.train.hidden_weight:
        return None
    batch = task.sample(Streams([0], "sizes"), 1, 1)
    theirs, ours = batch.hidden, learner.hidden(batch.tokens)
    assert theirs is not None and ours is not None
    if theirs.shape == ours.shape:
        return None
    probe = Linear(ours.shape[1], theirs.shape[1])
    with torch.no_grad():
        probe.draw(generator(spec.seed, "state probe"), ours.shape[1] ** -0.5, 1.0)
    return probe


def training_region(data: DataSpec) -> Region:
    if data.split != "composition":
        return EVERYWHERE
    assert data.band
    return Band(data.train_length, data.band, band_share(data.train_length, data.band))


def testing_region(data: DataSpec, test: EvalSpec) -> Region:
    if test.region is None:
        return UNSEEN
    if test.region == "corners":
        return Corners(data.train_length)
    assert data.band
    outside = 1 - band_share(data.train_length, data.band)
    return Band(data.train_length, data.band, outside, outside=True)
