"""The subject of a report: one study, several together, or one under another test."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from study.results.by_cell.cells import Cell, RecordsById, levels
from study.results.by_trial.tables import Row, with_distinct_values
from study.results.results import Results
from study.results.search import SearchSummary
from study.settings.dotted import STUDY, Settings
from study.settings.study_file.search import Search
from study.support.errors import StudyError


@dataclass(frozen=True)
class Scope:
    name: str
    question: str
    cells: list[Cell]
    records: RecordsById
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
        """Join studies along an axis `study`, which has their names, or paths if two share one."""
        if len(studies) == 1:
            return cls.of(studies[0])
        if len({results.path.resolve() for results in studies}) < len(studies):
            raise StudyError("report: the same study is named twice")
        distinct = len({results.name for results in studies}) == len(studies)
        parts = {r.name if distinct else str(r.path): cls.of(r) for r in studies}
        axes = list(dict.fromkeys(key for part in parts.values() for key in part.axes))
        originals = [cell for part in parts.values() for cell in part.cells]
        joined = (x | {STUDY: name} for name, part in parts.items() for x in part._settings(axes))
        records = {key: x for part in parts.values() for key, x in part.records.items()}
        cells = [
            Cell(settings, cell.planned, [row | settings for row in cell.rows], records)
            for settings, cell in zip(with_distinct_values(list(joined)), originals, strict=True)
        ]
        # What each study holds at a value of its own moves with the study, and the report says so.
        keys = cells[0].settings if cells else {}
        shared = [key for key in keys if all(key in cell.settings for cell in cells)]
        fixed = [k for k in shared if all(len(levels(p.cells, k)) < 2 for p in parts.values())]
        return cls(
            ", ".join(parts),
            " ".join(f"{name}: {part.question}" for name, part in parts.items() if part.question),
            cells,
            records,
            list(dict.fromkeys([STUDY, *axes, *fixed])),
            list(dict.fromkeys(key for part in parts.values() for key in part.searched)),
            [f"{name}: {caveat}" for name, part in parts.items() for caveat in part.caveats],
            [row for part in parts.values() for row in part.failed],
        )

    def _settings(self, joint_axes: list[str]) -> list[Settings]:
        """Return each cell's settings, less other studies' axes that would split its own map."""
        foreign = (key for key in joint_axes if key not in self.axes)
        partial = {key for key in foreign if not all(key in c.settings for c in self.cells)}
        return [{k: x for k, x in c.settings.items() if k not in partial} for c in self.cells]
