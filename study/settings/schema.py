"""Every setting of a trial: its kind, its default and where it applies.

Settings resolve in the order of `all_settings`, so a default may read the settings before it. The
options of a family or a task are declared in the catalog, and those of training in `training`.
Both are only gathered here.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from study.settings.catalog import FAMILIES, TASKS, family
from study.settings.catalog.entries import SIZE, Family, Option, TaskKind
from study.settings.catalog.families import OWN_FAMILY
from study.settings.catalog.mixers import STATE_DIM, WIDTH
from study.settings.catalog.tasks import default_test_length
from study.settings.dotted import Settings
from study.settings.kinds import (
    Argument,
    Choice,
    ChoiceOrCode,
    Columns,
    FileName,
    Flag,
    Integer,
    Kind,
    Real,
    Text,
    positive,
)
from study.settings.setting import Setting, When, above_zero, for_tasks, where
from study.settings.training import training_settings

REQUIRED = object()
MAX_LENGTH = 1_000_000
MAX_SEED = 2**32 - 1


def _for_families(model: str, takes: Callable[[Family], bool]) -> When:
    key, entries = f"{model}.family", FAMILIES | {"FILE.py:NAME": OWN_FAMILY}
    names = [name for name, kind in entries.items() if takes(kind)]
    return When(
        lambda cell: key in cell and takes(family(cell, model)),
        f"where {key} is {', '.join(names)}",
    )


def _for_own(model: str) -> When:
    return _for_families(model, lambda kind: kind is OWN_FAMILY)


def _declared(entries: Iterable[Family | TaskKind]) -> list[Option]:
    """The options of these entries, each once."""
    options: dict[str, Option] = {}
    for option in (option for entry in entries for option in entry.options):
        if options.setdefault(option.name, option) != option:
            raise ValueError(f"the catalog has two different options named {option.name}")
    return list(options.values())


def _of_option(option: Option, prefix: str, label: str, entries: When) -> Setting:
    """`entries` says where the family or the task has this option."""
    when, default = entries, option.default
    if option.needs:
        needed = where(f"{prefix}.{option.needs[0]}", *option.needs[1:])
        when = When(lambda cell: needed.holds(cell) and entries.holds(cell), needed.text)
    if callable(default):
        default = lambda cell, given: option.default(cell, given, prefix)  # noqa: E731
    return Setting(f"{prefix}.{option.name}", option.kind, label, default, when, option.neutral)


def _has(*options: Option) -> Callable[[Family | TaskKind], bool]:
    names = {option.name for option in options}
    return lambda entry: names <= {option.name for option in entry.options}


def _of_task(option: Option) -> Setting:
    label = option.label[0].upper() + option.label[1:]
    return _of_option(option, "data", label, for_tasks(_has(option)))


def _of_model(option: Option, model: str) -> Setting:
    label = f"{model.title()} {option.label}"
    return _of_option(option, model, label, _for_families(model, _has(option)))


def _of_both_models(options: list[Option], model: str) -> list[Setting]:
    """The settings that teachers and learners share, with the teacher's defaults."""
    step, title = f"{model}.weight_step", model.title()
    finite = _for_families(model, lambda kind: kind.finite)
    return [
        *(_of_model(option, model) for option in options),
        Setting(step, positive(10), f"{title} weight step", None, finite),
        Setting(
            f"{model}.weight_limit", positive(100), f"{title} weight limit", 2.0, above_zero(step)
        ),
    ]


def _following_teacher(setting: Setting) -> Setting:
    name = setting.key.removeprefix("learner.")

    def default(cell: Settings, given: Settings) -> Any:
        if name in (STATE_DIM.name, WIDTH.name) and given.get("learner.capacity"):
            return given["learner.capacity"]
        return cell.get(f"teacher.{name}", setting.default)

    if callable(setting.default):
        return setting
    return replace(setting, default=default, optional=setting.default is None)


_COMPOSITION = where("data.split", "composition")
_OWN_TASK = When(lambda cell: cell["data.task"] not in TASKS, "where data.task is FILE.py:NAME")
_HAS_FILE = When(lambda cell: _OWN_TASK.holds(cell) or bool(cell.get("data.digits")), "")
_DATA_SET = for_tasks(lambda kind: kind.data_set)
_SAMPLED = When(lambda cell: not _DATA_SET.holds(cell), "outside data sets, which are tested whole")


def _with_file(key: str) -> When:
    return When(lambda cell: bool(cell.get(key)), f"with {key}")


def _usual_held_out(cell: Settings, given: Settings) -> float:
    """Return 0 with a test file, as a compositional split may rest on any single row."""
    return 0.0 if cell["data.test_file"] else 0.1


def _data_set() -> list[Setting]:
    """Return the settings of a data set. Its digests stand for its files in a trial's id."""

    def reading(
        name: str, kind: Kind, label: str, default: Any = None, when: When = _DATA_SET
    ) -> Setting:
        return Setting(f"data.{name}", kind, label, default, when, in_id=False)

    def digest(name: str, label: str, when: When) -> Setting:
        return Setting(f"data.{name}_digest", Text(), label, None, when, derived=True)

    def size(name: str, label: str, when: When = _DATA_SET) -> Setting:
        return Setting(f"data.{name}", Integer(), label, when=when, in_id=False, derived=True)

    tested, validated = _with_file("data.test_file"), _with_file("data.validation_file")
    unvalidated = When(
        lambda cell: _DATA_SET.holds(cell) and not validated.holds(cell),
        f"{_DATA_SET.text}, without data.validation_file",
    )
    file, units = FileName(), Choice(("words", "characters"))
    return [
        reading("file", file, "Data set", REQUIRED),
        reading("target_file", file, "Target file"),
        reading("test_file", file, "Test file"),
        reading("test_target_file", file, "Test target file", when=tested),
        reading("validation_file", file, "Validation file"),
        reading("validation_target_file", file, "Validation target file", when=validated),
        reading("columns", Columns(), "Columns"),
        reading("header", Flag(), "Header"),
        reading("csv_quoting", Flag(), "CSV quoting"),
        reading("tokens", units, "Tokens", "words"),
        reading(
            "target_tokens",
            units,
            "Tokens of the targets",
            lambda cell, given: given["usual target tokens"],
            where("data.tokens", "characters"),
        ),
        Setting(
            "data.held_out",
            Real(0, 0.5),
            "Share held out for the fit",
            _usual_held_out,
            unvalidated,
        ),
        digest("file", "Data set digest", _DATA_SET),
        digest("test_file", "Test file digest", tested),
        digest("validation_file", "Validation file digest", validated),
        size("file_symbols", "Symbols of the data set"),
        size("file_tokens", "Tokens of the longest example"),
        size("file_examples", "Examples of the file that tests"),
        size("validation_left_out", "Validation examples left out", validated),
    ]


def _usual_task(cell: Settings, given: Settings) -> str:
    return "file" if given.get("data.file") else "teacher"


def _data() -> list[Setting]:
    vectors = for_tasks(lambda kind: kind.vectors)
    return [
        Setting("data.task", ChoiceOrCode(TASKS), "Task", _usual_task),
        Setting(
            "data.task_kind",
            Choice(("function", "class")),
            "Kind of task",
            "function",
            _OWN_TASK,
            neutral="function",
            derived=True,
        ),
        Setting("data.dim", SIZE, "Token dimension", 20, vectors),
        Setting("data.train_length", Integer(1, MAX_LENGTH), "Training length T", 10),
        Setting("data.split", Choice(("length", "composition")), "Split", "length"),
        Setting("data.band", positive(MAX_LENGTH), "Band half-width", 0.5, _COMPOSITION),
        Setting("data.vocabulary", Integer(2, 10**6), "Vocabulary size", None, vectors),
        Setting("data.train_size", Integer(1, 10**8), "Training sequences"),
        Setting(
            "data.label_noise", Real(0, 100), "Label noise", 0.0, vectors, 0.0, per_member=True
        ),
        *map(_of_task, _declared(TASKS.values())),
        Setting("data.digest", Text(), "Task digest", None, _HAS_FILE, derived=True),
        *_data_set(),
    ]


def _models() -> list[Setting]:
    teachers = {name: kind for name, kind in FAMILIES.items() if kind.teaches}
    shared = [option for option in _declared(teachers.values()) if not option.learner_only]
    learners_own = [option for option in _declared(FAMILIES.values()) if option not in shared]
    taught = for_tasks(lambda kind: kind.teacher)
    return [
        Setting("teacher.family", ChoiceOrCode(teachers), "Teacher family", REQUIRED, taught),
        Setting(
            "teacher.digest", Text(), "Teacher digest", None, _for_own("teacher"), derived=True
        ),
        *_of_both_models(shared, "teacher"),
        Setting("teacher.gap", Real(0, 1), "Realizability gap ε", 0.0, taught, per_member=True),
        Setting(
            "teacher.gap_family",
            Choice(teachers),
            "Gap family",
            lambda cell, given: family(cell, "teacher").gap_family,
            above_zero("teacher.gap"),
        ),
        Setting(
            "teacher.seed", Integer(0, MAX_SEED), "Teacher seed", None, taught, per_member=True
        ),
        Setting(
            "learner.family",
            ChoiceOrCode(FAMILIES),
            "Learner family",
            lambda cell, given: cell.get("teacher.family", REQUIRED),
        ),
        Setting(
            "learner.digest",
            Text(),
            "Learner digest",
            lambda cell, given: cell.get("teacher.digest"),
            _for_own("learner"),
            derived=True,
        ),
        Setting(
            "learner.random_at_test",
            Flag(),
            "Learner is random in the test",
            False,
            _for_own("learner"),
            in_id=False,
        ),
        Setting(
            "learner.capacity",
            SIZE,
            "Learner capacity (state size and width)",
            when=_for_families("learner", _has(STATE_DIM, WIDTH)),
            in_id=False,
        ),
        *map(_following_teacher, _of_both_models(shared, "learner")),
        *(_of_model(option, "learner") for option in learners_own),
    ]


def _test() -> list[Setting]:
    def count(name: str, label: str, **more: Any) -> Setting:
        when = _with_file("data.test_file")
        return Setting(f"eval.{name}", Integer(), label, 0, when, derived=True, **more)

    return [
        Setting("eval.length", Integer(1, MAX_LENGTH), "Test length", default_test_length),
        Setting(
            "eval.region", Choice(("outside", "corners")), "Test region", "outside", _COMPOSITION
        ),
        Setting("eval.sequences", Integer(16, 10**6), "Test sequences", 1024, _SAMPLED),
        Setting("eval.tolerance", positive(1), "Tolerance", 0.01, in_id=False),
        Setting("eval.control", Flag(), "Control", False, in_id=False),
        # Of the test examples whose input is not new: those left out, and those that counted.
        count("left_out", "Test examples left out", neutral=0),
        count("overlap", "Test examples that are not new", in_id=False),
    ]


def all_settings() -> dict[str, Setting]:
    """Those of every trial, with the options that the catalog declares among them."""
    for name, kind in FAMILIES.items():
        known = {option.name for option in kind.options} | {"weight_step", "weight_limit"}
        if unknown := set(kind.embeds or ()) - known:
            raise ValueError(f"the rule of {name} names {min(unknown)}, which is not its option")
    settings: dict[str, Setting] = {}
    for setting in (*_data(), *_models(), *training_settings(), *_test()):
        if settings.setdefault(setting.key, setting) is not setting:
            raise ValueError(f"the catalog has an option named {setting.key}, and that is taken")
    return settings


_NAME = "[A-Za-z_][A-Za-z0-9_]{0,99}"
_ARGUMENT = re.compile(rf"(teacher|learner|data)\.args\.({_NAME}(?:\.{_NAME})*)")


class _Settings(dict[str, Setting]):
    """Also knows `teacher.args.*`, `learner.args.*` and `data.args.*`, whatever their names."""

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or bool(_ARGUMENT.fullmatch(str(key)))

    def __missing__(self, key: str) -> Setting:
        if not (match := _ARGUMENT.fullmatch(key)):
            raise KeyError(key)
        model, name = match.groups()
        if model == "data":
            return Setting(key, Argument(), f"Task {name}", when=_OWN_TASK)
        return Setting(key, Argument(), f"{model.title()} {name}", when=_for_own(model))


SETTINGS = _Settings(all_settings())
