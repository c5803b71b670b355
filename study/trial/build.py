"""From a trial's spec to its task and its learner, each as a stack of one on the CPU."""

from pathlib import Path

import torch
from torch import Tensor, nn

from data import Streams, Task
from data.regions import EVERYWHERE, UNSEEN, Band, Corners, Region
from data.streams import generator
from data.teacher import PROBE_SEQUENCES, Teachers, probe_tokens
from data.vectors import Tokens, Vocabulary
from models import Learner, Shape
from models.adapter import Adapter
from models.layers import Linear
from models.weight_grid import WeightGrid
from study.settings.attachments import Attachment, file_digest
from study.settings.resolve import band_share
from study.settings.spec import DataSpec, EvalSpec, GridSpec, ModelSpec, Spec, TeacherSpec
from study.support.imports import internal
from study.trial.own_code import load, seeded


def weight_grid(spec: GridSpec) -> WeightGrid:
    return WeightGrid(spec.weight_step, spec.weight_limit)


def build_task(spec: Spec) -> Task:
    wanted = spec.task
    parts = {k: _checked(x) if isinstance(x, Attachment) else x for k, x in wanted.options.items()}
    if wanted.tokens:
        dim, words = wanted.tokens.dim, wanted.tokens.vocabulary
        parts["tokens"] = tokens = Vocabulary(dim, words, wanted.seed) if words else Tokens(dim)
        if wanted.teacher:
            parts["teachers"] = _teachers(wanted.teacher, tokens, wanted.seed)
    if wanted.label:
        parts["label"] = load(wanted.label)
    task: Task = internal(wanted.builder)(**parts)
    return task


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
    teacher = _model(spec, Shape(probe.shape[1], probe.shape[1]), seed, purpose)
    teacher.draw_as_teacher(generator(seed, purpose), probe)
    if spec.grid:
        weight_grid(spec.grid).round_teacher(teacher)
    return teacher.eval()


def build_learner(spec: Spec, task: Task) -> Learner:
    """Untrained. It draws its weights on training tokens, so no test token shapes it."""
    purpose = f"learner, attempt {spec.attempt}" if spec.attempt else "learner"
    learner = _model(spec.learner, task.shape, spec.seed, purpose)
    streams, region = Streams([spec.seed], "learner probe"), training_region(spec.data)
    probe = task.sample(streams, spec.data.train_length, PROBE_SEQUENCES // 2, region)
    learner.draw_as_learner(generator(spec.seed, purpose), probe.tokens)
    return learner


def _model(spec: ModelSpec, shape: Shape, seed: int, purpose: str) -> Learner:
    """Whatever a constructor draws from the global generators follows from the seed."""
    if isinstance(spec.builder, str):
        with seeded(seed, purpose):
            model: Learner = internal(spec.builder).build(shape, **spec.options)
        for name, x in model.state_dict().items():
            if x.shape[:1] != (1,):
                raise TypeError(f"{name} must start with the stack's dimension, which is 1 here")
        return model
    kind = load(spec.builder)
    with seeded(seed, purpose):
        module = kind(shape.input_dim, shape.output_dim, **spec.options)
    if not isinstance(module, nn.Module):
        raise TypeError(f"it must give a torch module, not a {type(module).__name__}")
    return Adapter(module)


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
