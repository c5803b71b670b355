"""Every setting of a trial: its kind, its default and where it applies.

Settings resolve in the order of this file, so a default may read the settings above it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from study.settings.catalog import FAMILIES, RECIPES, TASKS, Settings, family, task
from study.settings.document import Node
from study.settings.kinds import (
    Argument,
    Choice,
    ChoiceOrCode,
    Flag,
    Integer,
    Kind,
    Real,
    Text,
    positive,
)

REQUIRED = object()
MAX_LENGTH = 1_000_000
MAX_SEED = 2**32 - 1
SIZE = Integer(1, 4096)


@dataclass(frozen=True)
class When:
    holds: Callable[[Settings], bool]
    text: str  # completes "applies only ..."


@dataclass(frozen=True)
class Setting:
    key: str
    kind: Kind
    label: str  # on the axis of a figure
    default: Any = None  # a value, or a function of (settings so far, settings given)
    when: When = When(lambda cell: True, "")
    # The value that computes what a release without this setting computed. It is left out of a
    # trial's id, so give one to every new setting: stored trials then keep their ids.
    neutral: Any = None
    in_id: bool = True  # false for shorthands, and for what is applied after training
    per_member: bool = False  # whether learners in one stack may differ in it
    optional: bool = False  # whether it takes null, as every setting does whose default is null

    def read(self, node: Node) -> Any:
        spelt = str(node.value).lower() == "none" and not isinstance(self.kind, Argument)
        unset = node.is_null or spelt
        if unset and (self.optional or self.default is None):
            return None
        return self.kind.read(self.key, node)


def _for_task(key: str) -> When:
    names = ", ".join(name for name, kind in TASKS.items() if key in kind.keys)
    return When(lambda cell: key in task(cell).keys, f"where data.task is {names}")


def _where(key: str, value: str) -> When:
    return When(lambda cell: cell.get(key) == value, f"where {key} is {value}")


def _with(key: str) -> When:
    return When(lambda cell: bool(cell.get(key)), f"with {key} above 0")


def _for_family(model: str, name: str) -> When:
    names = ", ".join(key for key, kind in FAMILIES.items() if kind.takes(name)) or "FILE.py:NAME"
    return When(
        lambda cell: f"{model}.family" in cell and family(cell, model).takes(name),
        f"where {model}.family is {names}",
    )


def _model_settings(model: str) -> list[Setting]:
    """The settings that teachers and learners share, with the teacher's defaults."""

    def one(name: str, kind: Kind, label: str, default: Any = None, **more: Any) -> Setting:
        more.setdefault("when", _for_family(model, name))
        return Setting(f"{model}.{name}", kind, f"{model.title()} {label}", default, **more)

    def as_deep_as_readout(cell: Settings, given: Settings) -> Any:
        return given.get("teacher.encoder_layers", cell[f"{model}.hidden_layers"])

    attention = Choice(("softmax", "sigmoid", "relu", "relu2", "linear"))
    positions = Choice(("none", "relative", "absolute", "rotary"))
    return [
        one("style", Choice(("balanced", "paper")), "style", "balanced"),
        one("state_dim", SIZE, "state size", 20),
        one("width", SIZE, "width", 20),
        one("hidden_layers", Integer(0, 32), "hidden layers", 1),
        one("blocks", Integer(1, 32), "blocks", 1, neutral=1),
        one("encoder_layers", Integer(0, 32), "hidden layers in φ", as_deep_as_readout),
        one("attention", attention, "attention", "softmax"),
        one("heads", SIZE, "heads", 1),
        one("positions", positions, "positions", "none"),
        one("window", SIZE, "window", 4, when=_where(f"{model}.positions", "relative")),
        one("eigenvalues", Choice(("signed", "positive")), "eigenvalues", "signed"),
        one("weight_step", positive(10), "weight step"),
        one("weight_limit", positive(100), "weight limit", 2.0, when=_with(f"{model}.weight_step")),
    ]


def _following_teacher(setting: Setting) -> Setting:
    name = setting.key.removeprefix("learner.")

    def default(cell: Settings, given: Settings) -> Any:
        if name in ("state_dim", "width") and given.get("learner.capacity"):
            return given["learner.capacity"]
        return cell.get(f"teacher.{name}", setting.default)

    if callable(setting.default):
        return setting
    return replace(setting, default=default, optional=setting.default is None)


def _from_recipe(name: str, kind: Kind, label: str, per_member: bool = False) -> Setting:
    def default(cell: Settings, given: Settings) -> Any:
        return RECIPES[cell["train.recipe"]](cell)[name]

    return Setting(f"train.{name}", kind, label, default, per_member=per_member)


def _test_length(cell: Settings, given: Settings) -> Any:
    return cell["data.train_length"] if cell["data.split"] == "composition" else 100


def _of_learner(name: str, kind: Kind, label: str, default: Any = None, **more: Any) -> Setting:
    return Setting(f"learner.{name}", kind, label, default, _for_family("learner", name), **more)


def _of_task(key: str, kind: Kind, label: str, default: Any = None, **more: Any) -> Setting:
    return Setting(key, kind, label, default, _for_task(key), **more)


_TEACHER = _for_task("teacher.family")
_COMPOSITION = _where("data.split", "composition")
_TEACHERS = [name for name, kind in FAMILIES.items() if not kind.needs_operations]
_WITH_FILE = When(
    lambda cell: "data.digest" in task(cell).keys or bool(cell.get("data.digits")), ""
)
_MAP = Choice(("identity", "log", "exp"))
_BETA = Real(0, 1, excluded=1)

_SETTINGS = [
    Setting("data.task", ChoiceOrCode(TASKS), "Task", "teacher"),
    _of_task("data.dim", SIZE, "Token dimension", 20),
    Setting("data.train_length", Integer(1, MAX_LENGTH), "Training length T", 10),
    Setting("data.split", Choice(("length", "composition")), "Split", "length"),
    Setting("data.band", positive(MAX_LENGTH), "Band half-width", 0.5, _COMPOSITION),
    _of_task("data.vocabulary", Integer(2, 10**6), "Vocabulary size"),
    Setting("data.train_size", Integer(1, 10**8), "Training sequences"),
    _of_task("data.label_noise", Real(0, 100), "Label noise", 0.0, neutral=0.0, per_member=True),
    _of_task("data.digits", Text(), "Digits"),
    Setting("data.digest", Text(), "Task digest", None, _WITH_FILE),
    _of_task("teacher.family", ChoiceOrCode(_TEACHERS), "Teacher family", REQUIRED),
    Setting("teacher.digest", Text(), "Teacher digest", None, _for_family("teacher", "digest")),
    *_model_settings("teacher"),
    Setting("teacher.gap", Real(0, 1), "Realizability gap ε", 0.0, _TEACHER, per_member=True),
    Setting(
        "teacher.gap_family",
        Choice(_TEACHERS),
        "Gap family",
        lambda cell, given: family(cell, "teacher").gap_family,
        _with("teacher.gap"),
    ),
    Setting("teacher.seed", Integer(0, MAX_SEED), "Teacher seed", None, _TEACHER, per_member=True),
    Setting(
        "learner.family",
        ChoiceOrCode(FAMILIES),
        "Learner family",
        lambda cell, given: cell.get("teacher.family", REQUIRED),
    ),
    _of_learner("digest", Text(), "Learner digest", lambda cell, given: cell.get("teacher.digest")),
    _of_learner("capacity", SIZE, "Learner capacity (state size and width)", in_id=False),
    *map(_following_teacher, _model_settings("learner")),
    _of_learner("input_map", _MAP, "Learner input map", "identity", neutral="identity"),
    _of_learner("output_map", _MAP, "Learner output map", "identity", neutral="identity"),
    _of_learner("rules", Integer(1, 64), "Rules", lambda cell, given: len(task(cell).operations)),
    _of_learner("rule_dim", SIZE, "Rule embedding size", 32),
    _of_learner("slot_dim", SIZE, "Slot size", 32),
    _of_learner("balance", Real(0, 1e6), "Balance penalty", 1.0),
    _of_learner("exclusive_picks", Flag(), "Exclusive operand picks", True),
    Setting("train.recipe", Choice(RECIPES), "Recipe", "default", in_id=False),
    _from_recipe("optimizer", Choice(("soap", "adamw")), "Optimizer"),
    _from_recipe("steps", Integer(1, 10**7), "Training steps"),
    _from_recipe("batch_size", Integer(1, 10**6), "Batch size"),
    _from_recipe("lr", positive(1e30), "Learning rate", per_member=True),
    _from_recipe("beta1", _BETA, "First-moment decay"),
    _from_recipe("beta2", _BETA, "Second-moment decay"),
    _from_recipe("weight_decay", Real(0, 100), "Weight decay"),
    _from_recipe("warmup", Integer(0, 10**7), "Warm-up steps"),
    _from_recipe("schedule", Choice(("linear", "cosine", "constant")), "Schedule"),
    _of_task("train.hidden_weight", Real(0, 1e6), "Hidden-state loss weight", 0.0, neutral=0.0),
    Setting("train.keep_best", Flag(), "Keep the best checkpoint", False, neutral=False),
    Setting("eval.length", Integer(1, MAX_LENGTH), "Test length", _test_length),
    Setting("eval.region", Choice(("outside", "corners")), "Test region", "outside", _COMPOSITION),
    Setting("eval.sequences", Integer(16, 10**6), "Test sequences", 1024),
    Setting("eval.tolerance", positive(1), "Tolerance", 0.01, in_id=False),
    Setting("eval.control", Flag(), "Control", False, in_id=False),
]

_ARGUMENT = re.compile(r"(teacher|learner)\.args\.([A-Za-z_][A-Za-z0-9_]{0,99})")


class _Settings(dict[str, Setting]):
    """Also knows `teacher.args.*` and `learner.args.*`, whatever their names."""

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or bool(_ARGUMENT.fullmatch(str(key)))

    def __missing__(self, key: str) -> Setting:
        if not (match := _ARGUMENT.fullmatch(key)):
            raise KeyError(key)
        model, name = match.groups()
        return Setting(key, Argument(), f"{model.title()} {name}", when=_for_family(model, "args"))


SETTINGS = _Settings({setting.key: setting for setting in _SETTINGS})


def section(cell: Settings, prefix: str) -> Settings:
    """The settings under `prefix`, by the rest of their names."""
    start = len(prefix) + 1
    return {key[start:]: value for key, value in cell.items() if key.startswith(f"{prefix}.")}
