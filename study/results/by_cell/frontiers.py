"""Where "generalizes in most seeds" changes along one setting, in a grid or in a search."""

import itertools
from collections.abc import Callable, Container
from enum import StrEnum
from typing import Any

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


class Frontier:
    """Cells that differ only in one setting, in the order of its values."""

    def __init__(self, axis: list[Any], values: list[Any], cells: list[Cell]) -> None:
        self.axis = axis  # every value of the setting; a search tries only some
        self.values, self.cells = values, cells  # those that were tried, and a cell for each

        # The first cell that generalizes, its value, and why one before it might do so after all.
        start = next((i for i, cell in enumerate(cells) if cell.generalizes), len(cells))
        self.first = next(iter(cells[start:]), None)
        self.onset = next(iter(values[start:]), None)
        self.doubt = _doubt(cells[:start])

        # The values at which it fails, whatever its open seeds would give, and those after `onset`.
        self.failures = self._values_if(lambda cell: not cell.generalizes and not _is_open(cell))
        self.relapses = [value for value in self.failures if value in values[start:]]

        # The values at which it has not generalized, and yet no failure is shown. At some of them
        # too many seeds crashed or have not run, and at some too many have nearly constant labels.
        self.unsettled = self._values_if(_is_open)
        self.unfinished = self._values_if(lambda cell: cell.undecided)
        self.inconclusive = self._values_if(lambda cell: cell.inconclusive and not cell.undecided)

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
        if doubt := _doubt(self.cells):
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


def _is_open(cell: Cell) -> bool:
    """Return whether seeds that are unsettled or have not run could make the cell generalize."""
    return cell.hinges_on(cell.counts("cause")["unsettled"] + cell.planned - len(cell.rows))


def _doubt(cells: list[Cell]) -> Pattern | None:
    if any(cell.undecided for cell in cells):
        return Pattern.INCOMPLETE
    return Pattern.INCONCLUSIVE if any(cell.inconclusive for cell in cells) else None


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
