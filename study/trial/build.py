"""Building a trial's task and learner from its spec, each as a stack of one on the CPU."""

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
from models.architecture import split_options
from models.backbones import BACKBONES
from models.layers import Linear
from models.mixer import Mixer, MixerSpec
from models.user_model.adapter import preserve_torch_defaults
from models.weight_grid import WeightGrid
from study.settings.datasets.splits import Split
from study.settings.resolve import band_share
from study.settings.spec import DataSpec, EvalSpec, GridSpec, ModelSpec, Spec, TeacherSpec
from study.settings.user_files.attachments import Attachment, file_digest
from study.support.imports import import_internal
from study.trial.user_code.construction import build_user_model
from study.trial.user_code.global_generators import seeded
from study.trial.user_code.loading import load


def weight_grid(spec: GridSpec) -> WeightGrid:
    return WeightGrid(spec.weight_step, spec.weight_limit)


def build_task(spec: Spec) -> Task:
    wanted = spec.task
    parts = {k: _path_of(x) if isinstance(x, Attachment) else x for k, x in wanted.options.items()}
    if wanted.code:
        parts = {"user_code": _user_task(wanted.code, parts, is_class=not wanted.tokens)}
    if split := wanted.split:
        parts = {"words": split.words, "parts": _examples(split), "given_test": split.given_test}
    if wanted.tokens:
        dim, words = wanted.tokens.dim, wanted.tokens.vocabulary
        parts["tokens"] = tokens = Vocabulary(dim, words, wanted.seed) if words else Tokens(dim)
        if wanted.teacher:
            parts["teachers"] = _teachers(wanted.teacher, tokens, wanted.seed)
    task: Task = import_internal(wanted.builder)(**parts)
    return task


def _user_task(code: Attachment, options: dict[str, object], is_class: bool) -> Any:
    """Bind the options. A class is built under a fixed seed, so that all trials have one task."""
    bound = partial(load(code), **copy.deepcopy(options))
    with seeded(0, "task"), preserve_torch_defaults():
        return bound() if is_class else bound


@lru_cache(2)
def _examples(split: Split) -> list[Examples]:
    return [Examples(part, split.words) for part in (split.training, split.fit, split.test)]


def _path_of(file: Attachment) -> Path:
    if file_digest(Path(file.path)) != file.digest:
        raise ValueError(f"{file.path} is not the file that the study was given")
    return Path(file.path)


def _teachers(spec: TeacherSpec, tokens: Tokens, seed: int) -> Teachers:
    probe = probe_tokens(tokens, seed)

    def draw(model: ModelSpec, purpose: str) -> Learner:
        teacher = _model(model, Shape(tokens.dim, tokens.dim), probe[..., :8], seed, purpose)
        teacher.draw_as_teacher(generator(seed, purpose), probe)
        if model.grid:
            weight_grid(model.grid).round_teacher(teacher)
        return teacher.eval()

    f = draw(spec.model, "teacher")
    g = draw(spec.gap_model, "gap teacher") if spec.gap_model else None
    return Teachers(f, g, spec.gap, probe)


def build_learner(spec: Spec, task: Task) -> Learner:
    """Draw an untrained learner on training tokens, so that no test token shapes it."""
    purpose = f"learner, attempt {spec.attempt}" if spec.attempt else "learner"
    streams, region = Streams([spec.seed], "learner probe"), training_region(spec.data)
    probe = task.sample(streams, spec.data.train_length, PROBE_SEQUENCES // 2, region)
    first = probe.tokens[..., : spec.train.batch_size]
    learner = _model(spec.learner, task.shape, first, spec.seed, purpose, learns=True)
    learner.draw_as_learner(generator(spec.seed, purpose), probe.tokens)
    return learner


def _model(
    spec: ModelSpec, shape: Shape, batch: Tensor, seed: int, purpose: str, learns: bool = False
) -> Learner:
    """Construct a model under its seed. A user's model may make lazy layers on the `batch`."""
    if not isinstance(spec.builder, str):
        return build_user_model(spec, shape, batch, seed, purpose, learns)
    with seeded(seed, purpose):
        if issubclass(kind := import_internal(spec.builder), Mixer):
            arch, options = split_options(spec.options)
            blocks = options.pop("blocks")
            model = BACKBONES[arch.backbone](shape, arch, [MixerSpec(kind, options)] * blocks)
        else:
            model = kind.build(shape, **spec.options)
    for name, x in model.state_dict().items():
        if x.shape[:1] != (1,):
            raise TypeError(f"{name} must start with the stack's dimension, which is 1 here")
    return model


def build_state_probe(spec: Spec, task: Task, learner: Learner) -> Linear | None:
    """Map the learner's state to the teacher's size, where `train.hidden_weight` needs that."""
    if not spec.train.hidden_weight:
        return None
    batch = task.sample(Streams([0], "sizes"), 1, 1)
    target, state = batch.hidden, learner.hidden(batch.tokens)
    assert target is not None and state is not None
    if target.shape == state.shape:
        return None
    probe = Linear(state.shape[1], target.shape[1])
    with torch.no_grad():
        probe.draw(generator(spec.seed, "state probe"), state.shape[1] ** -0.5, 1.0)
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
