"""What a report is about: one study, several together, or one under another test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from study.results.by_cell.cells import Cell, levels
from study.results.by_trial.tables import Row, told_apart
from study.results.results import Results
from study.results.search.summary import SearchSummary
from study.settings.dotted import STUDY
from study.settings.study_file.search import Search
from study.store.formats import Record
from study.support.errors import StudyError


@dataclass(frozen=True)
class Scope:
    name: str
    question: str
    cells: list[Cell]
    records: Mapping[str, Record]
    axes: list[str]  # that the study declares for its map
    searched: list[str]
    caveats: list[str]
    failed: list[Row]
    search: Search | None = None  # A joint report leaves each search to its own study's report.
    search_summaries: list[SearchSummary] = field(default_factory=list)

    @classmethod
    def of(cls, results: Results) -> "Scope":
        manifest = results.manifest
        return cls(
            results.name,
            manifest.question,
            results.cells,
            results.records,
            manifest.map_axes,
            list(manifest.search.space) if manifest.search else [],
            results.caveats,
            results.failed,
            manifest.search,
            results.search_summaries,
        )

    @classmethod
    def joint(cls, studies: Sequence[Results]) -> "Scope":
        """With the further axis `study`. Its values are their names, or paths if two share one."""
        if len(studies) == 1:
            return cls.of(studies[0])
        if len({results.path.resolve() for results in studies}) < len(studies):
            raise StudyError("report: the same study is named twice")
        distinct = len({results.name for results in studies}) == len(studies)
        parts = {r.name if distinct else str(r.path): cls.of(r) for r in studies}
        owned = [(name, cell) for name, part in parts.items() for cell in part.cells]
        axes = list(dict.fromkeys(key for part in parts.values() for key in part.axes))
        patchy = {name: part._patchy(axes) for name, part in parts.items()}
        spelt = told_apart(
            [
                {key: x for key, x in cell.settings.items() if key not in patchy[name]}
                | {STUDY: name}
                for name, cell in owned
            ]
        )
        cells = [
            Cell(settings, cell.planned, [row | settings for row in cell.rows])
            for settings, (_, cell) in zip(spelt, owned, strict=True)
        ]
        # What each study holds at a value of its own moves with the study, and the report says so.
        shared = [
            key
            for key in (cells[0].settings if cells else ())
            if all(key in c.settings for c in cells)
        ]
        fixed = [
            key for key in shared if all(len(levels(p.cells, key)) < 2 for p in parts.values())
        ]
        return cls(
            ", ".join(parts),
            " ".join(f"{name}: {part.question}" for name, part in parts.items() if part.question),
            cells,
            {key: record for part in parts.values() for key, record in part.records.items()},
            list(dict.fromkeys([STUDY, *axes, *fixed])),
            list(dict.fromkeys(key for part in parts.values() for key in part.searched)),
            [f"{name}: {caveat}" for name, part in parts.items() for caveat in part.caveats],
            [row for part in parts.values() for row in part.failed],
        )

    def _patchy(self, axes: list[str]) -> set[str]:
        """Other studies' axes that here apply to only some cells. They would split its map."""
        applying = {key: {key in cell.settings for cell in self.cells} for key in axes}
        return {key for key in axes if key not in self.axes and len(applying[key]) == 2}
