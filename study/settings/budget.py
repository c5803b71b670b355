"""Choosing the width at which a learner's number of parameters comes nearest to a budget."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache

from study.settings.catalog.entries import SIZE
from study.settings.dotted import Settings, SettingsConflict

BUDGET = "learner.parameters"
TOLERANCE = 0.1  # of the budget, by which the count may miss it
WIDEST = int(SIZE.high)
MOST_SKIPPED = 128  # widths in a row that the learner cannot have, as its heads do not divide them

# The number of parameters at a width. It raises `SettingsConflict` at an impossible one.
Count = Callable[[int], int]


def with_width(given: Settings, width: int) -> Settings:
    """Return the given settings with this width, which is also the state's size unless given."""
    return {"learner.state_dim": width} | given | {"learner.width": width}


def nearest_width(count: Count, cell: Settings, strict: bool = True) -> int:
    """Return the width that is nearest the cell's budget, and if `strict` within the tolerance."""
    budget, conflicts = cell[BUDGET], list[SettingsConflict]()

    @cache
    def counted(width: int) -> int | None:
        try:
            return count(width)
        except SettingsConflict as conflict:
            conflicts.append(conflict)
            return None

    def first_possible(widths: Iterable[int]) -> dict[int, int]:
        return next(({width: n} for width in widths if (n := counted(width))), {})

    def above(width: int) -> dict[int, int]:
        return first_possible(range(width, WIDEST + 1)[: MOST_SKIPPED + 1])

    def reaches(width: int) -> bool:
        return all(n >= budget for n in above(width).values())

    high = 1  # It doubles, so that no model is counted that is far too large.
    while high < WIDEST and not reaches(high):
        high *= 2
    edge = bisect_left(range(high + 1), True, high // 2 + 1, key=reaches)
    nearby = first_possible(range(edge - 1, 0, -1)) | above(edge)
    if not nearby:
        raise conflicts[-1]
    width = min(nearby, key=lambda width: abs(nearby[width] - budget))
    if strict and abs(nearby[width] - budget) > TOLERANCE * budget:
        found = " and ".join(f"width {width} has {n:,}" for width, n in nearby.items())
        cause = f"no width of {cell['learner.family']} comes within a tenth of {budget:,}"
        advice = "change the budget, the heads or the blocks"
        raise SettingsConflict(f"{cause} parameters, as {found}; {advice}", BUDGET)
    return width
