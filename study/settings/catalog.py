"""The families, tasks and training recipes. A new family or task is a file and a line here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Settings = dict[str, Any]  # by dotted name; a key that cannot apply is absent

MIXER = ("style", "state_dim", "width", "hidden_layers", "blocks", "weight_step", "weight_limit")
LEARNED = (*MIXER, "capacity", "input_map", "output_map")


@dataclass(frozen=True)
class Family:
    label: str
    builder: str  # "module:Class"; the class has a method `build(architecture)`
    own_keys: tuple[str, ...] = ()
    shared_keys: tuple[str, ...] = LEARNED
    gap_family: str = "ssm"
    paper_steps: int = 10_000
    permutes: bool = False  # whether the theorem identifies its units up to a permutation
    cost: float = 1.0  # of a step, against an SSM of the same size
    needs_operations: bool = False  # in the task's tokens; such a family is no teacher
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def takes(self, name: str) -> bool:
        return name in self.own_keys or name in self.shared_keys


FAMILIES = {
    "deepset": Family(
        "Deep set", "models.deepset:DeepSet", ("encoder_layers",), paper_steps=100_000, cost=1.1
    ),
    "transformer": Family(
        "Transformer",
        "models.transformer:Attention",
        ("attention", "heads", "positions", "window"),
        paper_steps=100_000,
        cost=1.8,
    ),
    "ssm": Family("SSM", "models.ssm:StateSpace", gap_family="deepset"),
    "rnn": Family("RNN", "models.rnn:Recurrent", permutes=True, cost=1.2),
    "lstm": Family("LSTM", "models.lstm:LongShortTerm", cost=3),
    "selective": Family("Selective SSM", "models.selective:Selective", ("eigenvalues",)),
    "rules": Family(
        "Rules",
        "models.rules:Rules",
        ("rules", "rule_dim", "slot_dim", "balance", "exclusive_picks"),
        shared_keys=("width",),
        cost=2,
        needs_operations=True,
        defaults={"learner.width": 64},
    ),
}
OWN_FAMILY = Family("", "", ("args", "digest"), shared_keys=(), cost=3)  # file.py:Class


@dataclass(frozen=True)
class TaskKind:
    builder: str
    keys: tuple[str, ...]  # the settings that apply to some tasks only, and to this one
    # Settings of the smallest learner that is exact, where there is no teacher to compare with.
    solution: Callable[[Settings], Settings] | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    operations: tuple[str, ...] = ()  # that its steps apply, in the order of their one-hot code
    token_size: int = 8  # roughly, where data.dim does not say


def _linear_deep_set(**maps: str) -> Callable[[Settings], Settings]:
    linear = {"family": "deepset", "style": "balanced", "hidden_layers": 0, "encoder_layers": 0}
    return lambda cell: linear | maps | {"blocks": 1, "state_dim": cell["data.dim"]}


_VECTORS = ("data.dim", "data.vocabulary", "data.band", "data.label_noise")
_WITH_STATE = (*_VECTORS, "train.hidden_weight")


def _automaton(name: str) -> TaskKind:
    defaults = {"data.train_length": 40, "eval.length": 500}
    return TaskKind(f"data.automata:{name}", ("train.hidden_weight",), defaults=defaults)


TASKS = {
    "teacher": TaskKind("data.teacher:TeacherTask", (*_WITH_STATE, "teacher.family")),
    "running_sum": TaskKind("data.running:RunningSum", _WITH_STATE, _linear_deep_set()),
    "running_product": TaskKind(
        "data.running:RunningProduct",
        _WITH_STATE,
        _linear_deep_set(input_map="log", output_map="exp"),
    ),
    "parity": _automaton("parity"),
    "even_pairs": _automaton("even_pairs"),
    "cycle_navigation": _automaton("cycle_navigation"),
    "modular_arithmetic": _automaton("modular_arithmetic"),
    "arithmetic": TaskKind(
        "data.arithmetic:Arithmetic",
        (),
        defaults={"data.train_length": 20, "eval.length": 50},
        operations=("add", "subtract", "multiply"),
    ),
    "mnist": TaskKind(
        "data.mnist:Transformations",
        ("data.digits",),
        defaults={"data.train_length": 4, "eval.length": 8},
        operations=("rotate left", "rotate right", "up", "down"),
        token_size=512,
    ),
}
OWN_TASK = TaskKind("data.labelled:Labelled", (*_VECTORS, "data.digest"))  # file.py:function


def family(cell: Settings, model: str) -> Family:
    """`model` is "teacher" or "learner"."""
    return FAMILIES.get(cell[f"{model}.family"], OWN_FAMILY)


def task(cell: Settings) -> TaskKind:
    return TASKS.get(cell["data.task"], OWN_TASK)


_SOAP = {
    "optimizer": "soap",
    "steps": 2000,
    "batch_size": 128,
    "lr": 0.01,
    "beta1": 0.95,
    "beta2": 0.99,
    "weight_decay": 0.0,
    "warmup": 50,
    "schedule": "linear",
}

RECIPES: dict[str, Callable[[Settings], Settings]] = {
    "default": lambda cell: _SOAP,
    "long": lambda cell: _SOAP | {"steps": 10_000},
    "longer": lambda cell: _SOAP | {"steps": 20_000},
    "paper": lambda cell: {
        "optimizer": "adamw",
        "steps": family(cell, "learner").paper_steps,
        "batch_size": 256,
        "lr": 0.001,
        "beta1": 0.9,
        "beta2": 0.95,
        "weight_decay": 0.01,
        "warmup": 0,
        "schedule": "constant",
    },
}
