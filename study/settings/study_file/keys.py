"""Every key that a study file can hold. `settings`, `schema`, `init` and the docs all read this."""

import re
from dataclasses import dataclass, fields
from typing import Any

from study.settings.catalog import RECIPES, TASKS
from study.settings.kinds import Argument, Choice, FolderName, Integer, Kind, Text
from study.settings.resolve import resolve
from study.settings.schema import REQUIRED, SETTINGS
from study.settings.setting import Setting
from study.settings.study_file import search
from study.settings.study_file.grid import MAX_TRIALS
from study.settings.study_file.meanings import DEFAULTS, MEANINGS
from study.settings.study_file.resources import RESOURCE_KINDS, Resources
from study.settings.study_file.study import DEFAULT_SEEDS

SECTIONS = ("", "teacher", "learner", "data", "train", "eval", "resources", "search")


@dataclass(frozen=True)
class Key:
    name: str  # A last part in capitals stands for any name.
    kind: Kind | None  # None for one that holds several values
    default: str
    meaning: str
    applies: str = ""  # completes "It applies only ..."
    nullable: bool = False
    of_trials: bool = False  # whether it can be an axis of the grid, and be searched

    @property
    def section(self) -> str:
        return self.name.partition(".")[0] if "." in self.name else ""

    @property
    def told(self) -> str:
        """All that is known of it, in sentences."""
        parts = [self.meaning, self.kind and f"It takes {self.kind}"]
        parts.append("It is required" if self.default == "required" else f"Default: {self.default}")
        parts.append(self.applies and f"It applies only {self.applies}")
        return " ".join(f"{part}." for part in parts if part)


def _entry(table: dict[str, str], name: str) -> str | None:
    return table.get(name) or table.get(re.sub(r"^(teacher|learner)\.", "model.", name))


def _key(name: str, kind: Kind | None, default: Any = None, **more: Any) -> Key:
    return Key(
        name, kind, _entry(DEFAULTS, name) or spelt(default), _entry(MEANINGS, name) or "", **more
    )


def spelt(value: Any) -> str:
    """As a study file would have it."""
    if value is REQUIRED:
        return "required"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


def _default(setting: Setting, usual: dict[str, Any]) -> str:
    name = setting.key.partition(".")[2]
    if stated := DEFAULTS.get(setting.key):
        return stated
    if setting.key.startswith("learner.") and f"teacher.{name}" in SETTINGS:
        theirs = _default(SETTINGS[f"teacher.{name}"], usual)
        return f"the teacher's, or else {theirs}"
    if setting.key.startswith("train.") and name in (recipe := RECIPES["quick"](usual)):
        return f"{spelt(recipe[name])}, or the recipe's"
    return _entry(DEFAULTS, setting.key) or spelt(setting.default)


def _of_setting(setting: Setting, usual: dict[str, Any]) -> Key:
    default = _default(setting, usual)
    others = [kind.defaults for kind in TASKS.values()]
    if any(setting.key in defaults for defaults in others) and setting.key != "data.symbols":
        default += "; some tasks have their own"
    return Key(
        setting.key,
        setting.kind,
        default,
        _entry(MEANINGS, setting.key) or setting.label,
        setting.when.text,
        nullable=setting.optional or setting.default is None,
        of_trials=True,
    )


def all_keys() -> list[Key]:
    """By section."""
    usual = resolve({"teacher.family": "ssm"})
    searching = {field.name: field.default for field in fields(search.Search)}
    keys = [
        _key("name", FolderName()),
        _key("question", Text()),
        _key("seeds", Integer(1, MAX_TRIALS), DEFAULT_SEEDS),
        *(_key(name, None) for name in ("grid", "files")),
        *(_of_setting(setting, usual) for setting in SETTINGS.values() if not setting.derived),
        *(
            _key(f"{owner}.args.NAME", Argument(), applies=SETTINGS[f"{owner}.args.x"].when.text)
            for owner in ("teacher", "learner", "data")
        ),
        *(
            _key(name, kind, getattr(Resources, name.partition(".")[2]), nullable=True)
            for name, kind in RESOURCE_KINDS.items()
        ),
        _key("search.KEY", None),
        *(
            _key(f"search.{name}", kind, searching[name], applies=_in_modes(modes))
            for name, (kind, modes) in search.OPTIONS.items()
        ),
        *(
            _key(f"search.{name}", None, applies=_in_modes(("capacity",)))
            for name in ("minimize", "maximize")
        ),
    ]
    return sorted(keys, key=lambda key: SECTIONS.index(key.section))


def _in_modes(modes: tuple[str, ...]) -> str:
    return f"in the mode {' or '.join(modes)}" * (len(modes) < 3)


def matching(word: str) -> list[Key]:
    """Those whose name, meaning or values hold each word. Keys that are named so come first."""

    def plain(text: str) -> str:
        return re.sub(r"[_-]", " ", text.lower())

    def holds(text: str) -> bool:
        return all(part in plain(text) for part in plain(word).split())

    def label(key: Key) -> str:
        return SETTINGS[key.name].label if key.of_trials else ""

    def searched(key: Key) -> str:
        choices = [*key.kind.options, *key.kind.aliases] if isinstance(key.kind, Choice) else []
        return " ".join([key.name, key.meaning, label(key), *choices])

    def called(key: Key) -> bool:
        return set(plain(word).split()) <= set(re.split(r"\W", plain(f"{key.name} {label(key)}")))

    found = [key for key in all_keys() if holds(searched(key))]
    return sorted(found, key=lambda key: (not called(key), not holds(key.name)))
