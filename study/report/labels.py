"""Settings and numbers as a reader should see them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from study.results.by_trial.columns import MEASURES
from study.settings.catalog import FAMILIES
from study.settings.dotted import STUDY
from study.settings.schema import SETTINGS
from study.support import wording

if TYPE_CHECKING:  # `list` and `--dry-run` use these words, and must start without pandas.
    from study.results.by_cell.cells import Cell

_COUNTS = ("horizon", "attempts", "parameters", "sufficient_length")
_PLURALS = {
    "data.task": "tasks",
    "learner.family": "learner families",
    "learner.positions": "position schemes",
    "teacher.family": "teacher families",
    STUDY: "studies",
}
_UNSET = {"data.train_size": "endless", "data.vocabulary": "continuous"}


def label(key: str) -> str:
    """For an axis."""
    if key in SETTINGS:
        return SETTINGS[key].label
    return (key in MEASURES and MEASURES[key].label) or ("Study" if key == STUDY else key)


def heading(key: str) -> str:
    """For a menu or a column."""
    return label(key).partition(" (")[0]


def short_label(key: str) -> str:
    """For a sentence."""
    text = heading(key)
    return "T" if key == "data.train_length" else text[0].lower() + text[1:]


def value(key: str | None, x: Any) -> str:
    if x is None:
        always_set = (
            key
            and key in SETTINGS
            and not (SETTINGS[key].optional or SETTINGS[key].default is None)
        )
        return "n/a" if always_set else _UNSET.get(key or "", "none")
    if isinstance(x, tuple):  # any of these
        return " or ".join(value(key, one) for one in x)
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


def brief(settings: Mapping[str, Any], keys: Iterable[str]) -> str:
    """What sets a cell apart, in a few words."""
    named = (title(key, settings[key]) for key in keys if key in settings)
    return ", ".join(text.removeprefix("learner ").removeprefix("task = ") for text in named)


def name(settings: Mapping[str, Any], keys: Iterable[str]) -> str:
    """Name settings for use in a list, as in "Mamba (eigenvalues = signed, blocks = 2)"."""
    first, *more = [key for key in keys if key in settings] or [""]
    text = brief(settings, [first])
    return f"{text} ({brief(settings, more)})" if more else text


def values_of(count: int, keys: Sequence[str]) -> str:
    """Such as "13 tasks", "2 values of T" and "4 combinations of learner capacity and T"."""
    if len(keys) > 1:
        return f"{count:,} combinations of {wording.listing(map(short_label, keys))}"
    plural = _PLURALS.get(keys[0], f"values of {short_label(keys[0])}")
    return f"{count:,} {plural}"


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


def signed(x: float) -> str:
    """A difference."""
    size = f"{abs(x):.2f}" if 0.1 <= abs(x) < 1e4 else error(abs(x)) if x else "0"
    return ("+" if x > 0 else "−" if x < 0 else "") + size


def measure(column: str, x: float) -> str:
    """Scores near 1 need more digits than errors do, and counts are written whole."""
    if column in _COUNTS and math.isfinite(x):
        return f"{x:,.1f}".removesuffix(".0")
    return f"{x:.4f}" if MEASURES[column].score and abs(x) < 10 else error(x)


def average(column: str, x: float) -> str:
    """A mean or a median in a sentence, with two digits. Only a perfect score is written as 1."""
    if not MEASURES[column].score:
        return error(x)
    return share(x) if x in (0, 1) else f"0{share(x)}"


def interval(low: str, high: str) -> str:
    """Nothing where its ends are one number, as they are for a single seed."""
    return "" if low == high else f"[{low}, {high}]"


def some_panels(shown: int, count: int) -> str:
    """A sentence for the caption of a figure that has no room for all."""
    if shown >= count:
        return ""
    return f" These are {shown} of {count} panels; `report --where` gives others."


def one_seed(cells: Iterable["Cell"]) -> bool:
    return all(cell.planned == 1 for cell in cells)


def most_seeds(cells: Iterable["Cell"], verb: str) -> str:
    """Such as "most seeds fail"."""
    return f"its one seed {verb}s" if one_seed(cells) else f"most seeds {verb}"


def share(x: float) -> str:
    """Two decimals, with 1 and 0 kept for what is exactly that."""
    return f"{x:g}" if x in (0, 1) else f"{min(x, 0.99):.2f}".removeprefix("0")


def tally(counts: Mapping[str, int], names: Iterable[str]) -> str:
    """Such as "6 exact, 2 stalled", in the order of `names`."""
    return ", ".join(f"{counts[name]} {name}" for name in names if counts.get(name))


def unsettled(count: int) -> str:
    """A clause to follow a count of successes."""
    return f", with {count:,} unsettled" if count else ""


def span(ordered: Sequence[int]) -> str:
    """Such as "8", "8 or 16" and "8 to 32"."""
    ends = dict.fromkeys(f"{x:,}" for x in (*ordered[:1], *ordered[-1:]))
    return (" to " if len(ordered) > 2 else " or ").join(ends)
