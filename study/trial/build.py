"""From a trial's settings to its task and its learner, each as a stack of one on the CPU."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from data import Streams, Task, digits
from data.regions import EVERYWHERE, UNSEEN, Band, Corners, Region
from data.streams import generator
from data.teacher import PROBE_SEQUENCES, TeacherTask, probe_tokens
from data.tokens import Tokens, Vocabulary
from models import Architecture, Learner
from models.adapter import Adapter
from models.initialization import draw_learner, draw_teacher
from models.weight_grid import WeightGrid
from study.settings import catalog
from study.settings.attachments import Attachment, file_digest
from study.settings.catalog import Settings
from study.settings.resolve import band_share
from study.settings.schema import section
from study.settings.trials import Trial
from study.support.imports import internal
from study.trial.own_code import load, seeded

_FIELDS = {field.name for field in fields(Architecture)}


def architecture(settings: Settings, model: str, input_dim: int, output_dim: int) -> Architecture:
    options = {name: value for name, value in section(settings, model).items() if name in _FIELDS}
    options.setdefault("encoder_layers", options.get("hidden_layers", 1))
    return Architecture(input_dim, output_dim, **options)


def weight_grid(settings: Settings, model: str) -> WeightGrid | None:
    step = settings.get(f"{model}.weight_step")
    return WeightGrid(step, settings[f"{model}.weight_limit"]) if step else None


def build_task(trial: Trial) -> Task:
    settings, parts = trial.settings, dict[str, Any]()
    if "data.dim" in settings:
        dim, words = settings["data.dim"], settings["data.vocabulary"]
        parts["tokens"] = Vocabulary(dim, words, trial.teacher_seed) if words else Tokens(dim)
    if "teacher.family" in settings:
        return _teacher_task(trial, parts["tokens"])
    if code := trial.attachments.get(settings["data.task"]):
        parts["label"] = load(code)
    if "data.digits" in settings:
        parts["digits"] = _digits(trial.attachments.get(settings["data.digits"]))
    task: Task = internal(catalog.task(settings).builder)(**parts)
    return task


def _digits(file: Attachment | None) -> Tensor:
    if file and file_digest(Path(file.path)) != file.digest:
        raise ValueError(f"{file.path} is not the file that the study was given")
    return digits.load(file.path, file.digest) if file else digits.load(None, None)


def _teacher_task(trial: Trial, tokens: Tokens) -> TeacherTask:
    settings, probe = trial.settings, probe_tokens(tokens, trial.teacher_seed)
    f = _teacher(trial, settings["teacher.family"], "teacher", probe)
    if grid := weight_grid(settings, "teacher"):
        grid.round_teacher(f)
    task = TeacherTask(tokens, f)
    if settings["teacher.gap"]:
        g = _teacher(trial, settings["teacher.gap_family"], "gap teacher", probe)
        task.open_gap(g, settings["teacher.gap"], probe)
    return task


def _teacher(trial: Trial, family: str, purpose: str, probe: Tensor) -> Learner:
    dim = probe.shape[1]
    if family in trial.attachments:
        return _own_model(trial, "teacher", trial.teacher_seed, dim, dim).eval()
    arch = architecture(trial.settings, "teacher", dim, dim)
    teacher = internal(catalog.FAMILIES[family].builder).build(arch)
    draw_teacher(teacher, generator(trial.teacher_seed, purpose), probe)
    assert isinstance(teacher, Learner)
    return teacher


def _own_model(trial: Trial, model: str, seed: int, input_dim: int, output_dim: int) -> Adapter:
    """It draws its own weights. An argument that is null is left to the class's default."""
    given = section(trial.settings, f"{model}.args")
    kind = load(trial.attachments[trial.settings[f"{model}.family"]])
    with seeded(seed, model):
        module = kind(input_dim, output_dim, **{k: x for k, x in given.items() if x is not None})
    if not isinstance(module, nn.Module):
        raise TypeError(f"it must give a torch module, not a {type(module).__name__}")
    return Adapter(module)


def build_learner(trial: Trial, task: Task) -> Learner:
    """Untrained. Its layers are rescaled on training tokens, so no test token shapes it."""
    settings = trial.settings
    if "learner.digest" in settings:
        return _own_model(trial, "learner", trial.seed, task.input_dim, task.output_dim)
    arch = replace(
        architecture(settings, "learner", task.input_dim, task.output_dim),
        token_centre=task.token_centre,
        operands=task.operands,
        operations=task.operations,
    )
    learner: Learner = internal(catalog.family(settings, "learner").builder).build(arch)
    streams = Streams([trial.seed], "learner probe")
    probe = task.sample(
        streams, settings["data.train_length"], PROBE_SEQUENCES // 2, training_region(settings)
    )
    draw_learner(learner, generator(trial.seed, "learner"), probe.tokens)
    return learner


def training_region(settings: Settings) -> Region:
    if settings["data.split"] != "composition":
        return EVERYWHERE
    T, band = settings["data.train_length"], settings["data.band"]
    return Band(T, band, band_share(T, band))


def testing_region(settings: Settings) -> Region:
    if "eval.region" not in settings:
        return UNSEEN
    T, band = settings["data.train_length"], settings["data.band"]
    if settings["eval.region"] == "corners":
        return Corners(T)
    return Band(T, band, 1 - band_share(T, band), outside=True)
