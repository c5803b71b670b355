"""What the report says of a study, before any of it is drawn."""

from study.report import words
from study.report.causes import class_findings
from study.report.findings import findings
from study.report.searches import search_findings
from study.report.views import MAX_LEVELS, Request, View, cover, possible_views
from study.results.cells import FAMILIES, Axes, levels
from study.results.classes import listed_classes
from study.results.results import Results


class Analysis:
    def __init__(self, results: Results, request: Request) -> None:
        self.results = results
        self.cells, self.where = request.select(results.cells)
        first = [key for key in (request.x, request.y) if key]
        self.axes = Axes.of(self.cells, results.manifest.map_axes, first)
        search = results.manifest.search
        # A capacity search's finalists lie on no grid, so they get a map only on request.
        self.scattered = bool(search and search.mode == "capacity" and not first)
        self.options = possible_views(
            [] if self.scattered else self.cells, self.axes, request, self.where
        )
        self.views = cover(self.options) if self.options else []
        self.frontiers = results.frontiers(self.cells, self.axes.keys)
        mapped = self.views and (search is None or search.mode == "tune")
        self.findings = findings(self.cells, self.views[0] if mapped else None)
        drawn = (self.views[0].x, self.views[0].y) if mapped else ()
        self.findings += [
            f"{words.label(rider)} changes along with {words.short_label(leader)}."
            for rider, leader in self.axes.riders.items()
            if leader in drawn
        ]
        self.accounts = (
            [a for a in (a.within(self.cells) for a in results.accounts) if a.reported]
            if self.where
            else results.accounts
        )
        self.findings += class_findings(listed_classes(self.cells, results.records))
        if self.accounts:
            self.findings += search_findings(self.accounts)
        if self.where:
            self.findings.insert(0, f"Only cells with {words.assignments(self.where)} are shown.")

    @property
    def by_family(self) -> View:
        """Every cell, for figures in which each learner stands alone."""
        keys = [key for key in self.axes.keys if key in FAMILIES]
        return View(self.cells, panel=keys[-1] if keys else None, held=self.where)

    @property
    def remarks(self) -> list[str]:
        """What the maps do not show."""
        if self.scattered:
            return []
        remarks = []
        for rider, leader in self.axes.riders.items():
            pairs = dict.fromkeys(cell.at([leader, rider]) for cell in self.cells)
            moves = "; ".join(
                f"{words.value(rider, b)} at {words.value(leader, a)}" for a, b in pairs
            )
            remarks.append(f"{words.label(rider)} moves with {words.short_label(leader)}: {moves}.")
        if hidden := len(self.cells) - len({cell for view in self.views for cell in view.cells}):
            remarks.append(
                f"{words.counted(hidden, 'cell')} lie outside these maps. The summary table has "
                "them, and `report --x KEY --y KEY --where KEY=VALUE` draws them."
            )
        if any(len(view.thinned().cells) < len(view.cells) for view in self.views):
            remarks.append(
                f"An axis with over {MAX_LEVELS} values is drawn at even steps. The findings and "
                "the tables read every cell."
            )
        return remarks

    @property
    def constants(self) -> dict[str, object]:
        """The settings that every cell shares."""
        first = self.cells[0].settings if self.cells else {}
        return {k: v for k, v in first.items() if v is not None and len(levels(self.cells, k)) == 1}
