"""From a trial's settings to its task and its learner, each as a stack of one on the CPU."""

from dataclasses import fields, replace

from torch import Tensor

from data import Streams, Task
from data.regions import EVERYWHERE, Band, Corners, Region
from data.streams import generator
from data.teacher import PROBE_SEQUENCES, TeacherTask, probe_tokens
from data.tokens import Tokens, Vocabulary
from models import Architecture, Learner
from models.initialization import draw_learner, draw_teacher
from models.weight_grid import WeightGrid
from study.imports import internal
from study.settings import catalog
from study.settings.catalog import Settings
from study.settings.resolve import band_share
from study.settings.schema import section
from study.settings.trials import Trial

_FIELDS = {field.name for field in fields(Architecture)}


def architecture(settings: Settings, model: str, input_dim: int, output_dim: int) -> Architecture:
    options = {name: value for name, value in section(settings, model).items() if name in _FIELDS}
    options.setdefault("encoder_layers", options.get("hidden_layers", 1))
    return Architecture(input_dim, output_dim, **options)


def weight_grid(settings: Settings, model: str) -> WeightGrid | None:
    step = settings.get(f"{model}.weight_step")
    return WeightGrid(step, settings[f"{model}.weight_limit"]) if step else None


def build_task(trial: Trial) -> Task:
    settings, seed = trial.settings, trial.teacher_seed
    dim, words = settings["data.dim"], settings["data.vocabulary"]
    tokens = Vocabulary(dim, words, seed) if words else Tokens(dim)
    if "teacher.family" not in settings:
        task: Task = internal(catalog.task(settings).builder)(tokens)
        return task
    probe = probe_tokens(tokens, seed)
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
    arch = architecture(trial.settings, "teacher", dim, dim)
    teacher = internal(catalog.FAMILIES[family].builder).build(arch)
    draw_teacher(teacher, generator(trial.teacher_seed, purpose), probe)
    assert isinstance(teacher, Learner)
    return teacher


def build_learner(trial: Trial, task: Task) -> Learner:
    """Untrained. Its layers are rescaled on training tokens, so no test token shapes it."""
    settings = trial.settings
    arch = architecture(settings, "learner", task.input_dim, task.output_dim)
    arch = replace(arch, token_centre=task.token_centre)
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
        return EVERYWHERE
    T, band = settings["data.train_length"], settings["data.band"]
    if settings["eval.region"] == "corners":
        return Corners(T)
    return Band(T, band, 1 - band_share(T, band), outside=True)
