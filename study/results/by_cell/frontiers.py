"""Where "generalizes in most seeds" changes along one setting, in a grid or in a search."""

import itertools
from collections.abc import Callable, Container
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from study.results.by_cell.cells import Cell, T, grouped


class Course(StrEnum):
    """How generalization goes along the whole axis. flips.csv holds these values."""

    FROM = "from"
    UP_TO = "up to"
    ALWAYS = "always"
    NEVER = "never"
    NOT_MONOTONIC = "not monotonic"
    INCONCLUSIVE = "inconclusive"  # Labels are nearly constant in too many seeds.
    INCOMPLETE = "incomplete"  # Seeds, or values between two that disagree, have yet to run.


@dataclass(frozen=True)
class Frontier:
    """Cells that differ only in one setting, in the order of its values."""

    axis: list[Any]  # every value of the setting; a search tries only some
    values: list[Any]  # those that were tried
    cells: list[Cell]  # one for each of them

    def _having(self, holds: Callable[[Cell], bool]) -> list[Any]:
        return [value for value, cell in zip(self.values, self.cells, strict=True) if holds(cell)]

    def where(self, generalizes: bool) -> list[Any]:
        return self._having(lambda cell: cell.generalizes == generalizes)

    @property
    def first(self) -> Cell | None:
        """The first cell that generalizes."""
        return next((cell for cell in self.cells if cell.generalizes), None)

    @property
    def onset(self) -> Any:
        """The value at that cell."""
        return next(iter(self.where(generalizes=True)), None)

    @property
    def doubt(self) -> Course | None:
        """Why a cell before the first might generalize after all, if one might."""
        return _doubt(self.cells[: self._failing_at_first])

    @property
    def relapses(self) -> list[Any]:
        """The failures after the first cell that generalizes."""
        later = set(self.values[self._failing_at_first :])
        return [value for value in self.failures if value in later]

    @property
    def unsettled(self) -> list[Any]:
        """The values at which it has not generalized, and yet no failure is shown."""
        return self._having(_is_open)

    @property
    def unfinished(self) -> list[Any]:
        """The unsettled values at which too many seeds crashed or have not run."""
        return self._having(lambda cell: cell.undecided)

    @property
    def inconclusive(self) -> list[Any]:
        """The unsettled values at which the labels are nearly constant in too many seeds."""
        return self._having(lambda cell: cell.inconclusive and not cell.undecided)

    @property
    def failures(self) -> list[Any]:
        """The values at which it fails, whatever its open seeds would give."""
        return self._having(lambda cell: not cell.generalizes and not _is_open(cell))

    @property
    def course(self) -> Course:
        place = {value: i for i, value in enumerate(self.axis)}
        points = [(place[x], c.generalizes) for x, c in zip(self.values, self.cells, strict=True)]
        flips = [b[0] - a[0] for a, b in itertools.pairwise(points) if a[1] != b[1]]  # widths
        if max(flips, default=1) > 1:
            return Course.INCOMPLETE
        if doubt := _doubt(self.cells):
            return doubt
        if not flips:
            return Course.ALWAYS if self.first else Course.NEVER
        if len(flips) > 1:
            return Course.NOT_MONOTONIC
        return Course.FROM if self.cells[-1].generalizes else Course.UP_TO

    @property
    def flip(self) -> Any:
        """The value from which, or up to which, it generalizes. None on any other course."""
        end = {Course.FROM: 0, Course.UP_TO: -1}.get(self.course)
        return None if end is None else self.where(generalizes=True)[end]

    @property
    def _failing_at_first(self) -> int:
        return self.cells.index(self.first) if self.first else len(self.cells)


def _is_open(cell: Cell) -> bool:
    """Whether seeds that are unsettled or have not run could together make the cell generalize."""
    open_seeds = cell.counts("cause")["unsettled"] + cell.planned - len(cell.rows)
    return not cell.generalizes and 2 * (cell.verdicts["generalizes"] + open_seeds) > cell.planned


def _doubt(cells: list[Cell]) -> Course | None:
    if any(cell.undecided for cell in cells):
        return Course.INCOMPLETE
    return Course.INCONCLUSIVE if any(cell.inconclusive for cell in cells) else None


def frontiers(cells: list[Cell], keys: list[str], searched: Container[str] = ()) -> list[Frontier]:
    """Of a grid: one along T, for each combination of its other axes.

    There are none if T was searched: the search's accounts then hold the findings.
    """
    if T in searched:
        return []
    found = []
    for group in grouped(cells, [key for key in keys if key != T]).values():
        if T in keys and len(group) > 1:
            group.sort(key=lambda cell: cell.settings[T])
            lengths = [cell.settings[T] for cell in group]
            found.append(Frontier(lengths, lengths, group))
    return found
