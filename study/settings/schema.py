"""`SETTINGS`, the table of a trial's settings, gathered from the sections and the catalog."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from study.settings.catalog import FAMILIES, TASKS
from study.settings.catalog.entries import Family, Option, TaskKind
from study.settings.catalog.mixers import STATE_DIM, WEIGHT_LIMIT, WEIGHT_STEP, WIDTH
from study.settings.dotted import Settings
from study.settings.kinds import Argument
from study.settings.sections import data, models
from study.settings.sections.eval import EvalSettings
from study.settings.sections.train import TrainSpec
from study.settings.setting import DECLARED, Setting, above_zero, for_families, for_tasks, where

# Whatever can be the user's code takes arguments of any name, as in `learner.args.depth`.
USER_CODE = {"teacher": models.USER_TEACHER, "learner": models.USER_LEARNER, "data": data.USER_TASK}
_ARGUMENT = re.compile(r"(teacher|learner|data)\.args((?:\.[A-Za-z_]\w{0,99})+)", re.ASCII)


def all_settings() -> dict[str, Setting]:
    """Return the settings by key, in the order in which they resolve, which is that of columns."""
    for name, kind in FAMILIES.items():
        known = {option.name for option in kind.options} | {"weight_step", "weight_limit"}
        if unknown := set(kind.embeds or ()) - known:
            raise ValueError(f"the rule of {name} names {min(unknown)}, which is not its option")
    of_teachers = options_of(kind for kind in FAMILIES.values() if kind.teaches)
    shared = [option for option in of_teachers if not option.learner_only]
    of_learners = [option for option in options_of(FAMILIES.values()) if option not in shared]
    shared += [WEIGHT_STEP, WEIGHT_LIMIT]
    settings: dict[str, Setting] = {}
    for setting in (
        *DECLARED[data.DataSpec].values(),
        *(_from_option(option, "data") for option in options_of(TASKS.values())),
        *DECLARED[data.DataFiles].values(),
        *DECLARED[models.TeacherFamily].values(),
        *(_from_option(option, "teacher") for option in shared),
        *DECLARED[models.TeacherSpec].values(),
        *DECLARED[models.LearnerSpec].values(),
        *map(_shared_with_teacher, shared),
        *(_from_option(option, "learner") for option in of_learners),
        *DECLARED[TrainSpec].values(),
        *DECLARED[EvalSettings].values(),
    ):
        if settings.setdefault(setting.key, setting) is not setting:
            raise ValueError(f"the catalog has an option named {setting.key}, and that is taken")
    return settings


def options_of(entries: Iterable[Family | TaskKind]) -> list[Option]:
    """Return the options of these entries of the catalog, each once."""
    options: dict[str, Option] = {}
    for option in (option for entry in entries for option in entry.options):
        if options.setdefault(option.name, option) != option:
            raise ValueError(f"the catalog has two different options named {option.name}")
    return list(options.values())


def _from_option(option: Option, owner: str) -> Setting:
    """Return an option as a setting of "data", "teacher" or "learner"."""

    def has_it(entry: Family | TaskKind) -> bool:
        return option.name in [x.name for x in entry.options]

    if option is WEIGHT_STEP:
        when = for_families(owner, lambda kind: kind.finite)
    elif option is WEIGHT_LIMIT:
        when = above_zero(f"{owner}.weight_step")
    else:
        when = for_tasks(has_it) if owner == "data" else for_families(owner, has_it)
    if option.needs:
        needed = where(f"{owner}.{option.needs[0]}", *option.needs[1:])
        when = replace(needed & when, text=needed.text)
    key, usual = f"{owner}.{option.name}", option.default
    default = (lambda cell, given: usual(cell, given, owner)) if callable(usual) else usual
    label = option.label if owner == "data" else f"{owner} {option.label}"
    label = label[0].upper() + label[1:]
    return Setting(key, option.kind, label, default, when, option.neutral, optional=option.optional)


def _shared_with_teacher(option: Option) -> Setting:
    """Return a learner's setting that defaults to the teacher's, unless it computes its default."""

    def default(cell: Settings, given: Settings) -> Any:
        if given.get("learner.capacity") and option.name in (STATE_DIM.name, WIDTH.name):
            return given["learner.capacity"]
        return cell.get(f"teacher.{option.name}", option.default)

    setting = _from_option(option, "learner")
    if callable(option.default):
        return setting
    return replace(setting, default=default, optional=setting.nullable)


class _Settings(dict[str, Setting]):
    """A table of settings that also has one for each possible argument of the user's code."""

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or bool(_ARGUMENT.fullmatch(str(key)))

    def __missing__(self, key: str) -> Setting:
        if not (match := _ARGUMENT.fullmatch(key)):
            raise KeyError(key)
        owner, name = match[1], match[2].removeprefix(".")
        label = f"{'Task' if owner == 'data' else owner.title()} {name}"
        return Setting(key, Argument(), label, when=USER_CODE[owner])


SETTINGS = _Settings(all_settings())
