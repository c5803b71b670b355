"""A study's results, as notebooks and the report see them."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from study.results.by_cell.cells import Cell
from study.results.by_cell.comparisons import Comparison, compare_chosen
from study.results.by_cell.finite_classes import listed_classes, members_frame
from study.results.by_cell.frontiers import Frontier, frontiers
from study.results.by_cell.selection import one_cell
from study.results.by_trial.causes import among_seeds
from study.results.by_trial.outcomes import judged
from study.results.by_trial.tables import Row, curves_frame, final_error, joined_frame, told_apart
from study.results.caveats import caveats
from study.results.index import Index
from study.results.records import Records
from study.results.search.candidates import Candidate
from study.results.search.summary import SearchSummary, candidates_frame
from study.settings.datasets.cells import with_overlap
from study.settings.dotted import Settings
from study.settings.resolve import completed
from study.settings.trials import Trial, control_of, digest
from study.store.files import checksum
from study.store.folder import Folder
from study.store.formats import Entry
from study.support.environment import without_collection
from study.support.versions import code_digest, package_digest

if TYPE_CHECKING:
    import optuna


class _Read(NamedTuple):
    entry: Entry
    settings: Settings  # as the tables show them
    rows: list[Row]  # of the seeds that have run, without the role and the settings

    @property
    def shared(self) -> Row:
        return self.settings | {"role": self.entry.role}

    def whole_rows(self) -> list[Row]:
        shared = self.shared
        return [shared | row for row in self.rows]


class Results:
    """Read from the records, never from the tables that were written from them."""

    @without_collection()
    def __init__(self, folder: Folder, index: Index | None = None) -> None:
        self.folder = folder
        self.manifest = folder.manifest()
        entries, index = self.manifest.entries, index or Index(folder)
        for entry in entries if self.manifest.code != code_digest() else ():
            entry.settings = with_overlap(completed(entry.settings), self.manifest.attachments)
        checksums: dict[str, str] = {}
        self._read = [
            _Read(entry, settings, list(self._rows_of(entry, index, checksums)))
            for entry, settings in zip(
                entries, told_apart([e.settings for e in entries]), strict=True
            )
        ]
        self.records = Records(folder, checksums)
        self.missing = sum(len(x.entry.ids) - len(x.rows) for x in self._read)  # have not run
        absent = {i for entry in entries for i in entry.ids if i not in checksums}
        self.damaged = [path for i, path in folder.damaged.items() if i in absent]  # records
        self._add_controls()
        among_seeds((x.entry.settings, x.rows) for x in self._read)

    def _rows_of(self, entry: Entry, index: Index, checksums: dict[str, str]) -> Iterator[Row]:
        for seed, trial_id in zip(entry.seeds, entry.ids, strict=True):
            found = index.get(trial_id)
            if found and (row := index.row(trial_id, found, entry.settings, seed)):
                checksums[trial_id] = found.checksum
                yield row
            elif failure := self.folder.failure(trial_id):
                yield judged(entry.settings, seed, failure)

    def _add_controls(self) -> None:
        errors = {
            Trial(entry.settings, row["seed"]).id: final_error(row)
            for entry, _, rows in self._read
            if entry.role == "control"
            for row in rows
        }
        for entry, _, rows in self._read:
            if entry.role == "map" and entry.settings["eval.control"]:
                ids = (Trial(control_of(entry.settings), row["seed"]).id for row in rows)
                rows[:] = [
                    row | {"control_nmse": errors.get(i)} for row, i in zip(rows, ids, strict=True)
                ]

    @cached_property
    def _by_entry(self) -> list[tuple[Entry, Cell]]:
        return [(x.entry, Cell(x.settings, len(x.entry.ids), x.whole_rows())) for x in self._read]

    @cached_property
    def rows(self) -> list[Row]:
        return [row for _, cell in self._by_entry for row in cell.rows]

    @cached_property
    def cells(self) -> list[Cell]:
        """Of the map."""
        return [cell for entry, cell in self._by_entry if entry.role == "map"]

    @cached_property
    def search_summaries(self) -> list[SearchSummary]:
        """Of a search: one for each cell of the grid."""
        search, search_summaries = self.manifest.search, dict[int, SearchSummary]()
        for entry, cell in self._by_entry:
            if search and entry.origin:
                where = {k: cell.settings[k] for k in self.manifest.axes if k in cell.settings}
                summary = search_summaries.setdefault(
                    entry.origin.cell, SearchSummary(search, where)
                )
                candidate = Candidate(entry, cell.rows)
                if entry.role == "candidate" or search.mode == "frontier":
                    summary.candidates.append(candidate)
                if entry.role == "map":
                    summary.reported.append((candidate, cell))
        return list(search_summaries.values())

    @cached_property
    def digest(self) -> str:
        """It changes with anything that the outputs are made from, and with the code."""
        crashes = [(row["id"], row["error"]) for row in self.failed]
        damaged = sorted(path.name for path in self.damaged)
        manifest = checksum(self.manifest.dump())
        return digest([package_digest(), manifest, self.trials_digest, crashes, damaged])

    @cached_property
    def trials_digest(self) -> str:
        """It changes only with the records and with their tolerances."""
        tolerances = sorted({x.settings["eval.tolerance"] for x in self._read})
        return digest([self.records.checksums, tolerances])

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def path(self) -> Path:
        return self.folder.path

    @cached_property
    @without_collection()
    def table(self) -> pd.DataFrame:
        """One row per trial: the contents of results.csv."""
        return joined_frame([(x.shared, x.rows) for x in self._read if x.entry.role != "candidate"])

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """A search's candidates, which `table` leaves out: the contents of candidates.csv."""
        return candidates_frame(self.search_summaries)

    @cached_property
    def optuna_studies(self) -> list["optuna.Study"]:
        """A search as Optuna sees it, one study for each cell of the grid."""
        from study.results.search.optuna_study import rebuild

        studies = [rebuild(a.search, a.candidates, self.name) for a in self.search_summaries]
        for study, summary in zip(studies, self.search_summaries, strict=True):
            study.set_user_attr("cell", summary.where)
        return studies

    @cached_property
    def curves(self) -> pd.DataFrame:
        """One row per trial and position: the contents of curves.parquet."""
        return curves_frame(self.records[i] for i in self.table["id"].unique() if i in self.records)

    @cached_property
    def members(self) -> pd.DataFrame:
        """One row per member of each finite class that was listed: the contents of members.csv."""
        return members_frame(listed_classes(self.cells, self.records))

    def frontiers(self, cells: list[Cell], keys: list[str]) -> list[Frontier]:
        """Those along T, unless T was searched. Users' programs may call this."""
        return frontiers(cells, keys, self.manifest.search.space if self.manifest.search else ())

    def compare(
        self, a: Mapping[str, Any], b: Mapping[str, Any], measure: str | None = None
    ) -> Comparison:
        """The difference a − b of two cells, seed by seed, with a 95% interval.

        Each cell is a dict with enough settings to tell it from all others. `measure` is a measured
        column: by default extrapolation_nmse, and on token tasks unseen_accuracy.
        """
        first, second = (
            one_cell(self.cells, self.manifest.map_axes, settings, f"compare: {name}")
            for name, settings in (("a", a), ("b", b))
        )
        return compare_chosen(first, second, measure, self.records)

    @property
    def failed(self) -> list[Row]:
        """The rows of the trials that crashed."""
        return [
            x.shared | row for x in self._read for row in x.rows if row.get("verdict") == "failed"
        ]

    @property
    def caveats(self) -> list[str]:
        """What a reader must know before quoting these results."""
        return self.caveats_of(self.rows)

    def caveats_of(self, rows: list[Row]) -> list[str]:
        """`rows` may come from another test of the same learners."""
        return caveats(self, rows)

    def __repr__(self) -> str:
        count = sum(len(x.rows) for x in self._read)
        return f"<Results of {self.name!r}: {count} trials; see .table and .curves>"
