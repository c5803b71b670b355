"""A trial's settings as typed objects, which are all that the code of a trial reads.

`Spec` holds what building and training may see, and `EvalSpec` what only the test may. Every
setting that is in a trial's id must find a place in one of them, or reading it fails.
"""

import sys
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, TypeVar

from study.settings.catalog import family, task
from study.settings.catalog.entries import Option, arguments
from study.settings.datasets.cells import split_of
from study.settings.datasets.splits import Split
from study.settings.dotted import section
from study.settings.kinds import as_python
from study.settings.resolve import resolve
from study.settings.schema import SETTINGS
from study.settings.trials import Trial
from study.settings.user_files.attachments import Attachment, refers
from study.support.placeholders import learn, revealed


@dataclass(frozen=True)
class GridSpec:
    weight_step: float
    weight_limit: float


@dataclass(frozen=True)
class ModelSpec:
    builder: str | Attachment  # a family's "module:Class", or the user's own class
    options: dict[str, object]  # keyword arguments, whose types the builder states
    grid: GridSpec | None = None
    permutes: bool = False
    gauged: frozenset[str] = frozenset()  # the names of the scores and tables that its gauges give


@dataclass(frozen=True)
class TeacherSpec:
    model: ModelSpec
    gap: float
    gap_model: ModelSpec | None  # the second teacher, where the gap is above 0


@dataclass(frozen=True)
class TokenSpec:
    dim: int
    vocabulary: int | None


@dataclass(frozen=True)
class TaskSpec:
    builder: str
    options: dict[str, object]  # keyword arguments; one that names a file is an `Attachment`
    seed: int  # of its teachers and its vocabulary
    tokens: TokenSpec | None
    teacher: TeacherSpec | None
    code: Attachment | None  # the user's own function or class, which takes the options
    split: Split | None = None  # of a data set


@dataclass(frozen=True)
class DataSpec:
    train_length: int
    split: Literal["length", "composition"]
    train_size: int | None = None  # of a set that is drawn from the task
    band: float | None = None
    label_noise: float = 0.0


@dataclass(frozen=True)
class TrainSpec:
    """A listing has only `compared_length`, and a descent has all but that."""

    optimizer: Literal["soap", "adamw", "listing"]
    steps: int = 0
    batch_size: int = 0
    lr: float = 0.0
    beta1: float = 0.0
    beta2: float = 0.0
    weight_decay: float = 0.0
    warmup: int = 0
    schedule: Literal["linear", "cosine", "constant"] = "constant"
    clip_norm: float = 0.0
    finish_steps: int = 0
    restarts: int = 0
    keep_best: bool = False
    hidden_weight: float = 0.0
    compared_length: int = 0


@dataclass(frozen=True)
class EvalSpec:
    length: int
    sequences: int = sys.maxsize  # at each length; a data set is tested whole
    region: Literal["outside", "corners"] | None = None
    tolerances: tuple[float, ...] = ()  # at which more examples are drawn until a verdict is sure

    @staticmethod
    def of(trial: Trial) -> "EvalSpec":
        test = _Reader(trial).fill(EvalSpec, "eval")
        if "data.file" in trial.settings:  # It has no more examples to draw.
            return test
        return replace(test, tolerances=(trial.settings["eval.tolerance"], *trial.other_tolerances))


@dataclass(frozen=True)
class Spec:
    seed: int
    task: TaskSpec
    data: DataSpec
    learner: ModelSpec
    train: TrainSpec
    tuning: bool
    cutoffs: list[float]
    attempt: int = 0  # which start this is, counted from 0

    @property
    def has_own_model(self) -> bool:
        """Whether the learner or the teacher is the user's own. Such a trial trains alone."""
        teacher = self.task.teacher
        builders = self.learner.builder, teacher and teacher.model.builder
        return any(isinstance(builder, Attachment) for builder in builders)

    @staticmethod
    def of(trial: Trial, attempt: int = 0) -> "Spec":
        reader = _Reader(trial)
        spec = Spec(
            trial.seed,
            reader.task(),
            reader.fill(DataSpec, "data"),
            reader.model("learner"),
            reader.fill(TrainSpec, "train"),
            trial.tuning,
            trial.cutoffs,
            attempt,
        )
        reader.fill(EvalSpec, "eval")
        if reader.unread:
            raise TypeError(f"no field of the trial's spec takes {', '.join(reader.unread)}")
        return spec


Section = TypeVar("Section", GridSpec, TokenSpec, DataSpec, TrainSpec, EvalSpec)


class _Reader:
    """Hands out each of a trial's settings once, and so knows which were never asked for."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        for code in trial.own_code:
            learn(code.values)
        self.unread = {key: x for key, x in trial.settings.items() if SETTINGS[key].in_id}

    def take(self, prefix: str, *names: str) -> dict[str, Any]:
        """Those of the names that apply to this trial, with their values."""
        keys = {name: f"{prefix}.{name}" for name in names}
        return {name: self.unread.pop(key) for name, key in keys.items() if key in self.unread}

    def fill(self, kind: type[Section], prefix: str) -> Section:
        return kind(**self.take(prefix, *(field.name for field in fields(kind))))

    def options(self, declared: tuple[Option, ...], prefix: str) -> dict[str, object]:
        values = arguments(declared, self.take(prefix, *(option.name for option in declared)))
        return {name: self.attached(f"{prefix}.{name}", x) or x for name, x in values.items()}

    def attached(self, key: str, value: Any) -> Attachment | None:
        return self.trial.attachments[value] if refers(key, value) else None

    def own_arguments(self, owner: str) -> dict[str, object]:
        """Dotted names are parts of a mapping. An argument that is null is left to its default."""
        given = self.take(f"{owner}.args", *section(self.unread, f"{owner}.args"))
        nested: dict[str, Any] = {}
        for name, value in sorted(given.items(), key=lambda item: item[0].count(".")):
            (*path, last), place = name.split("."), nested
            for part in path:
                if not isinstance(place.get(part), dict):
                    place[part] = {}
                place = place[part]
            place[last] = revealed(as_python(value))
        return {name: x for name, x in nested.items() if x is not None}

    def model(self, model: str) -> ModelSpec:
        kind = family(self.trial.settings, model)
        if code := self.attached(f"{model}.family", self.take(model, "family", "digest")["family"]):
            return ModelSpec(code, self.own_arguments(model))
        grid = self.take(model, "weight_step", "weight_limit")
        return ModelSpec(
            kind.builder,
            self.options(kind.options, model),
            GridSpec(**grid) if grid.get("weight_step") else None,
            kind.permutes,
            frozenset(x.name for x in kind.measures) | {x.name for x in kind.tallies},
        )

    def task(self) -> TaskSpec:
        kind = task(self.trial.settings)
        code = self.attached("data.task", self.take("data", "task", "task_kind", "digest")["task"])
        return TaskSpec(
            kind.builder,
            self.own_arguments("data") if code else self.options(kind.options, "data"),
            self.trial.teacher_seed,
            self.fill(TokenSpec, "data") if kind.vectors else None,
            self.teacher() if kind.teacher else None,
            code,
            self.split() if kind.data_set else None,
        )

    def split(self) -> Split:
        self.take("data", "file_digest", "validation_file_digest", "test_file_digest")
        self.take("data", "held_out", "train_size")
        self.take("eval", "left_out")
        return split_of(self.trial.settings, self.trial.attachments)

    def teacher(self) -> TeacherSpec:
        own, second = self.take("teacher", "gap", "gap_family", "seed"), None
        if own["gap"]:
            # It has the first teacher's options where it can, and its weights are on no grid.
            settings = resolve(self.trial.settings | {"teacher.family": own["gap_family"]})
            second = _Reader(replace(self.trial, settings=settings)).model("teacher")
            second = replace(second, grid=None)
        return TeacherSpec(self.model("teacher"), own["gap"], second)
