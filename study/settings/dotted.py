"""Settings by dotted name, which is how study files, records and tables hold them."""

import json
from collections.abc import Iterable
from typing import Any

STUDY = "study"  # no setting, but the axis that tells the studies of a joint report apart
Settings = dict[str, Any]  # a key that cannot apply is absent


class Impossible(Exception):
    """Settings that do not go together. `keys` names them, the likeliest culprit first."""

    def __init__(self, cause: str, *keys: str) -> None:
        super().__init__(cause)
        self.keys = keys


def section(cell: Settings, prefix: str) -> Settings:
    """The settings under `prefix`, by the rest of their names."""
    start = len(prefix) + 1
    return {key[start:]: value for key, value in cell.items() if key.startswith(f"{prefix}.")}


def is_compound(value: Any) -> bool:
    """Whether it is a list or a mapping, as only an argument of the user's code can be."""
    return isinstance(value, list | dict)


def typed(value: Any) -> tuple[type, Any]:
    """What to compare values by. To Python 1, 1.0 and True are equal; to a model they are not."""
    return type(value), json.dumps(value) if is_compound(value) else value


def confusable(values: Iterable[Any]) -> bool:
    """Whether Python, pandas or Optuna would take two of these values for one, or refuse one."""
    values = list(values)
    return any(map(is_compound, values)) or len(set(values)) < len(set(map(typed, values)))
