"""The values of one setting at which most seeds generalize, in a grid or in a search."""

import itertools
from collections.abc import Callable, Container
from enum import StrEnum
from typing import Any, NamedTuple

from study.results.by_cell.cells import Cell, T, group_cells


class Pattern(StrEnum):
    """How generalization goes along the whole axis. flips.csv holds these values."""

    FROM = "from"
    UP_TO = "up to"
    ALWAYS = "always"
    NEVER = "never"
    NOT_MONOTONIC = "not monotonic"
    INCONCLUSIVE = "inconclusive"  # Labels are nearly constant in too many seeds.
    INCOMPLETE = "incomplete"  # Seeds, or values between two that disagree, have yet to run.


class EveryFitBounds(NamedTuple):
    fails_at: int | None  # the longest T at which an exact fit fails, in any seed
    none_from: int | None  # the first T after it at which most seeds were searched in vain


class Frontier:
    """Cells that differ only in one setting, in the order of its values."""

    def __init__(self, axis: list[Any], values: list[Any], cells: list[Cell]) -> None:
        self.axis = axis  # every value of the setting; a search tries only some
        self.values, self.cells = values, cells  # those that were tried, and a cell for each

        # The values at which it has not generalized, and yet no failure is shown. At some of them
        # too many seeds crashed or have not run, and at some too many have nearly constant labels.
        self.unsettled = self._values_if(lambda cell: cell.hinges_on(cell.open_seeds))
        self.unfinished = self._values_if(lambda cell: cell.hinges_on(cell.planned - cell.measured))
        constant = self._values_if(lambda cell: cell.hinges_on(cell.verdicts["uninformative"]))
        self.inconclusive = [value for value in constant if value not in self.unfinished]

        # The first cell that generalizes, its value, and why one before it might do so after all.
        start = next((i for i, cell in enumerate(cells) if cell.generalizes), len(cells))
        self.first = next(iter(cells[start:]), None)
        self.onset = next(iter(values[start:]), None)
        self.doubt = self._doubt_at(values[:start])

        # The values at which it fails, whatever its open seeds would give, and those after `onset`.
        self.failures = [x for x in self.where(generalizes=False) if x not in self.unsettled]
        self.relapses = [value for value in self.failures if value in values[start:]]

    def _doubt_at(self, values: list[Any]) -> Pattern | None:
        if any(value in values for value in self.unfinished):
            return Pattern.INCOMPLETE
        return Pattern.INCONCLUSIVE if any(value in values for value in self.inconclusive) else None

    def _values_if(self, holds: Callable[[Cell], bool]) -> list[Any]:
        return [value for value, cell in zip(self.values, self.cells, strict=True) if holds(cell)]

    def where(self, generalizes: bool) -> list[Any]:
        return self._values_if(lambda cell: cell.generalizes == generalizes)

    @property
    def pattern(self) -> Pattern:
        place = {value: i for i, value in enumerate(self.axis)}
        points = [(place[x], c.generalizes) for x, c in zip(self.values, self.cells, strict=True)]
        flips = [b[0] - a[0] for a, b in itertools.pairwise(points) if a[1] != b[1]]  # widths
        if max(flips, default=1) > 1:
            return Pattern.INCOMPLETE
        if doubt := self._doubt_at(self.values):
            return doubt
        if not flips:
            return Pattern.ALWAYS if self.first else Pattern.NEVER
        if len(flips) > 1:
            return Pattern.NOT_MONOTONIC
        return Pattern.FROM if self.cells[-1].generalizes else Pattern.UP_TO

    @property
    def flip(self) -> Any:
        """Return the value from which, or up to which, it generalizes, or None if there is none."""
        end = {Pattern.FROM: 0, Pattern.UP_TO: -1}.get(self.pattern)
        return None if end is None else self.where(generalizes=True)[end]

    @property
    def every_fit(self) -> EveryFitBounds:
        """Return the bounds on the T that every exact fit needs, for a frontier along T.

        A fit that is exact at one T is exact at every shorter one, so the last failure decides.
        """
        cells = {x: cell.every_fit for x, cell in zip(self.values, self.cells, strict=True)}
        last = max((x for x, cell in cells.items() if cell.refuted), default=None)
        later = (x for x, cell in cells.items() if x > (last or 0) and cell.generalizes)
        return EveryFitBounds(last, next(later, None))

    @property
    def note(self) -> str:
        """Return what a reader must know beside the shortest T that generalizes."""
        if self.doubt is Pattern.INCOMPLETE:
            return "incomplete: seeds are missing"
        if self.doubt is Pattern.INCONCLUSIVE:
            return "inconclusive: labels are nearly constant"
        unsettled = [x for x in self.unsettled if x not in self.unfinished]
        notes = {"not monotonic: fails again": self.relapses, "unsettled": unsettled}
        if any(notes.values()):
            parts = (f"{x} at T = {', '.join(map(str, at))}" for x, at in notes.items() if at)
            return "; ".join(parts)
        if self.pattern is Pattern.INCOMPLETE:
            return "longer T have yet to run"
        if self.first:
            return "the shortest tried" if self.first is self.cells[0] else ""
        verdicts = self.cells[-1].verdicts
        usual = max(verdicts.keys() - {"generalizes"}, key=lambda v: (verdicts[v], v))
        return f"{usual} at T = {self.values[-1]}"


def frontiers(cells: list[Cell], keys: list[str], searched: Container[str] = ()) -> list[Frontier]:
    """Return a frontier along T for each combination of a grid's other axes.

    There are none if T was searched: the search's summaries then hold the findings.
    """
    if T in searched or T not in keys:
        return []
    found = []
    for group in group_cells(cells, [key for key in keys if key != T]).values():
        if len(group) > 1:
            group.sort(key=lambda cell: cell.settings[T])
            lengths = [cell.settings[T] for cell in group]
            found.append(Frontier(lengths, lengths, group))
    return found
