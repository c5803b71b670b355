"""Choosing which slices of a study to draw.

A view puts one axis along x, perhaps one along y and one across panels, and holds every other at
a value that its caption states. Nothing is ever averaged over an axis.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from study.report import labels
from study.results.by_cell.cells import FAMILIES, SIZES, Axes, Cell, T, grouped, is_ordered, levels
from study.results.by_cell.selection import conditions, having
from study.results.by_trial.columns import MEASURES
from study.results.by_trial.tables import JUDGEMENTS
from study.settings.document import Node
from study.settings.dotted import STUDY
from study.support.errors import StudyError, suggest

MAX_VIEWS = 6
MAX_PANELS = 8
MAX_LEVELS = 32  # along a side of a map; an axis with more is thinned evenly
Item = TypeVar("Item")


@dataclass(frozen=True)
class Request:
    """`report --x KEY --y KEY --where KEY=VALUE`. From Python, `where` is a dict."""

    x: str | None = None
    y: str | None = None
    where: Sequence[str] | Mapping[str, Any] = ()

    def select(self, cells: list[Cell], axes: list[str]) -> tuple[list[Cell], dict[str, Any]]:
        """The cells that `where` keeps, and its values. `axes` are the study's own."""
        cells, held = having(cells, self._conditions())
        keys = dict.fromkeys(key for cell in cells for key in cell.settings)
        for flag, axis in (("--x", self.x), ("--y", self.y)):
            if axis and len(levels(cells, axis)) < 2:
                varying = [key for key in keys if len(levels(cells, key)) > 1]
                raise StudyError(
                    f"{flag}: {axis}: {_why_no_axis(axis, varying, Axes.of(cells, axes).keys)}"
                )
        if (
            self.x
            and self.y
            and len(grouped(cells, [self.x, self.y])) == len(levels(cells, self.x))
        ):
            raise StudyError(f"--y: {self.y}: has one value for each {self.x}; choose another")
        return cells, held

    def _conditions(self) -> dict[str, Node]:
        if isinstance(self.where, Mapping):
            return conditions(self.where, "where")
        nodes: dict[str, Node] = {}
        for condition in [self.where] if isinstance(self.where, str) else self.where:
            key, equals, text = (part.strip() for part in condition.partition("="))
            node = Node(text, "--where")
            if not equals:
                raise node.error(condition, "expected KEY=VALUE")
            nodes[key] = Node([*nodes[key].items(), node], "--where") if key in nodes else node
        return nodes


WHOLE = Request()


def evenly(items: Sequence[Item], most: int) -> list[Item]:
    """At most that many, at even steps from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[place] for place in places]


def _why_no_axis(key: str, varying: list[str], axes: list[str]) -> str:
    others = f"the axes here are {', '.join(axes)}" if axes else "they have no axis"
    if key in MEASURES or key in JUDGEMENTS:
        return (
            f"is a measurement, and a map's axes are settings; {others}. results.csv has it, and "
            "the report's menu Colour shows the main measurements"
        )
    return f"does not vary among the chosen cells{suggest(key, varying) or f'; {others}'}"


@dataclass(frozen=True)
class View:
    cells: list[Cell]
    x: str | None = None
    y: str | None = None
    panel: str | None = None
    held: dict[str, Any] = field(default_factory=dict)

    def panels(self) -> list[tuple[str, list[Cell]]]:
        if self.panel is None:
            return [("", self.cells)]
        groups = grouped(self.cells, [self.panel])
        return [(labels.title(self.panel, x), groups[x,]) for x in levels(self.cells, self.panel)]

    def along(self, key: str | None) -> "View":
        """With `key` on x, and families in panels of their own."""
        view = replace(self, x=self.y, y=self.x) if key and key == self.y else self
        if view.y in FAMILIES and not view.panel:
            return replace(view, y=None, panel=view.y)
        return view

    def thinned(self) -> "View":
        """For drawing only: findings read every cell."""
        cells = self.cells
        for key in filter(None, (self.x, self.y)):
            values = levels(cells, key)
            kept = set(values[:: -(-len(values) // MAX_LEVELS)])
            cells = [cell for cell in cells if cell.settings.get(key) in kept]
        return replace(self, cells=cells)

    def coloured(self) -> "View":
        """For figures that draw y as lines: names there, unless they are those of families."""
        named = self.panel not in (None, *FAMILIES) and not is_ordered(self.cells, self.panel)
        if (
            named
            and is_ordered(self.cells, self.y)
            and len(levels(self.cells, self.y)) <= MAX_PANELS
        ):
            return replace(self, y=self.panel, panel=self.y)
        return self

    @property
    def titles(self) -> list[str]:
        return [title for title, _ in self.panels()]

    @property
    def held_text(self) -> str:
        return f"At {labels.assignments(self.held)}" if self.held else ""

    @property
    def density(self) -> float:
        places = 1
        for key in (self.x, self.y, self.panel):
            places *= len(levels(self.cells, key))
        return len(self.cells) / places


def possible_views(
    cells: list[Cell], axes: Axes, request: Request, held: dict[str, Any]
) -> list[View]:
    if not cells:  # a search that has not chosen any yet
        return []
    views = []
    for x, y, panel in _layouts(cells, axes.keys, request):
        drawn = [key for key in (x, y, panel) if key]
        others = [key for key in axes.keys if key not in drawn]
        for values, group in grouped(cells, others).items():
            flat = [key for key in drawn if len(levels(group, key)) == 1]
            if not flat or (len(drawn) == 1 and not request.x):
                fixed = dict(zip(others, values, strict=True))
                applying = {key: fixed[key] for key in fixed if key in group[0].settings}
                views.append(View(group, x, y, panel, held | applying))
    return views or [
        View(cells[:1], held=held | dict(zip(axes.keys, cells[0].at(axes.keys), strict=True)))
    ]


def _layouts(
    cells: list[Cell], keys: list[str], request: Request
) -> Iterator[tuple[str, str | None, str | None]]:
    """The usual ones first: T across, sizes up, families in panels."""
    across = sorted(keys, key=lambda key: (key != T, key in FAMILIES, key in SIZES))
    for x, y in itertools.product(across, [*sorted(keys, key=FAMILIES.__contains__), None]):
        if x == y or request.x not in (None, x) or request.y not in (None, y):
            continue
        if y and not (request.x or request.y) and across.index(y) < across.index(x):
            continue  # the same view, turned
        spare = [key for key in keys if key not in (x, y) and len(levels(cells, key)) <= MAX_PANELS]
        for panel in [*spare[:2], None] if y else [None]:
            yield x, y, panel


def cover(views: list[View]) -> list[View]:
    """A few full views that between them show as many cells as they can."""
    appeal = [_appeal(view) for view in views]
    chosen, shown = list[View](), set[Cell]()
    while len(chosen) < MAX_VIEWS:
        gains = [
            sum(c not in shown for c in v.cells) * a for v, a in zip(views, appeal, strict=True)
        ]
        if not max(gains):
            break
        chosen.append(views[gains.index(max(gains))])
        shown.update(chosen[-1].cells)
    return chosen


def best_with(views: list[View], keys: Sequence[str]) -> View | None:
    """The fullest view along the first of `keys` that has one."""
    for key in keys:
        if fitting := [view for view in views if key in (view.x, view.y)]:
            return max(fitting, key=lambda view: len(view.cells) * _appeal(view)).along(key)
    return None


def _appeal(view: View) -> float:
    classic = view.x == T and view.y in SIZES[:3]
    realizable = sum(any(row["realizable"] for row in cell.rows) for cell in view.cells)
    started = sum(bool(cell.rows) for cell in view.cells)
    ties = (realizable / 1000 + started / 100) / len(view.cells)
    joint = len(levels(view.cells, STUDY)) > 1  # That is the point of a joint report.
    return view.density**2 * (2 if classic else 1) * (100 if joint else 1) * (1 + ties)
