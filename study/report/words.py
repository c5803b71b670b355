"""Settings and numbers as a reader should see them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from study.results.measures import MEASURES
from study.settings.catalog import FAMILIES
from study.settings.schema import SETTINGS

_UNSET = {"data.train_size": "endless", "data.vocabulary": "continuous"}


def label(key: str) -> str:
    """For an axis."""
    if key in SETTINGS:
        return SETTINGS[key].label
    return (key in MEASURES and MEASURES[key].label) or key


def short_label(key: str) -> str:
    """For a sentence."""
    text = label(key).partition(" (")[0]
    return "T" if key == "data.train_length" else text[0].lower() + text[1:]


def value(key: str | None, x: Any) -> str:
    if x is None:
        return _UNSET.get(key or "", "none")
    if key and key.endswith("family") and x in FAMILIES:
        return FAMILIES[x].label
    if isinstance(x, bool):
        return str(x).lower()
    return f"{x:.4g}" if isinstance(x, float) else str(x)


def assignment(key: str, x: Any) -> str:
    return f"{short_label(key)} = {value(key, x)}"


def title(key: str, x: Any) -> str:
    """Of a panel. A family's name needs no explanation."""
    return value(key, x) if key.endswith("family") else assignment(key, x)


def assignments(settings: Mapping[str, Any]) -> str:
    return ", ".join(assignment(key, x) for key, x in settings.items())


def error(x: float | None) -> str:
    """Two digits: 0.43, 3.1e-7."""
    if x is None or math.isnan(x):
        return "–"
    if math.isinf(x):
        return "∞" if x > 0 else "−∞"
    if x == 0 or 0.01 <= abs(x) < 99.5:
        return f"{x:#.2g}".rstrip(".")
    mantissa, exponent = f"{x:.1e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def measure(column: str, x: float) -> str:
    """Scores near 1 need more digits than errors do."""
    return f"{x:.4f}" if MEASURES[column].score and abs(x) < 10 else error(x)


def share(x: float) -> str:
    """Two decimals, with 1 and 0 kept for what is exactly that."""
    return f"{x:g}" if x in (0, 1) else f"{min(x, 0.99):.2f}".removeprefix("0")


def tally(counts: Mapping[str, int], names: Iterable[str]) -> str:
    """Such as "6 exact, 2 stalled", in the order of `names`."""
    return ", ".join(f"{counts[name]} {name}" for name in names if counts.get(name))


def unsettled(count: int) -> str:
    """A clause to follow a count of successes."""
    return f", with {count:,} unsettled" if count else ""


def listing(parts: Iterable[str]) -> str:
    *most, last = parts
    return f"{', '.join(most)} and {last}" if most else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
