"""A study's results, as notebooks and the report see them."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from study.results.accounts import Account, candidates_frame
from study.results.candidates import Candidate
from study.results.cells import Cell
from study.results.choosing import one_cell
from study.results.classes import listed_classes, members_frame
from study.results.comparisons import Comparison, compare_chosen
from study.results.frontiers import Frontier, frontiers
from study.results.idle import idle_arguments
from study.results.tables import Row, curves_frame, final_error, told_apart, trial_row, trials_frame
from study.settings.datasets.cells import warnings_on
from study.settings.dotted import Settings
from study.settings.resolve import completed
from study.settings.training import MAX_FINISHED, forgoes_finish
from study.settings.trials import Trial, control_of
from study.store.folder import Folder
from study.store.formats import NUMERICS, Entry, Record

if TYPE_CHECKING:
    import optuna


FEWEST_MISTAKES = 2  # that the tolerance should allow at one length of a token task


class Results:
    """Read from the records, never from the tables that were written from them."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.manifest = folder.manifest()
        self.rows: list[Row] = []
        self.records: dict[str, Record] = {}
        self.missing = 0  # trials that have not run
        self.cells: list[Cell] = []  # of the map
        accounts: dict[int, Account] = {}
        entries = self.manifest.entries
        for entry in entries:
            entry.settings = completed(entry.settings)
        for entry, settings in zip(entries, told_apart([e.settings for e in entries]), strict=True):
            rows = [row | settings for row in self._read(entry)]
            self.rows += rows
            self.missing += len(entry.ids) - len(rows)
            if entry.role == "map":
                self.cells.append(Cell(settings, len(entry.ids), rows))
            if entry.origin:
                self._add_to_account(Candidate(entry, rows), settings, accounts)
        self.accounts = list(accounts.values())  # of a search, one for each cell of the grid
        self._add_controls()

    def _add_to_account(
        self, candidate: Candidate, settings: Settings, accounts: dict[int, Account]
    ) -> None:
        search, entry = self.manifest.search, candidate.entry
        assert search
        where = {key: settings[key] for key in self.manifest.axes if key in settings}
        account = accounts.setdefault(candidate.origin.cell, Account(search, where))
        if entry.role == "candidate" or search.mode == "frontier":
            account.candidates.append(candidate)
        if entry.role == "map":
            account.reported.append((candidate, self.cells[-1]))

    def _read(self, entry: Entry) -> list[Row]:
        rows = []
        for seed, trial_id in zip(entry.seeds, entry.ids, strict=True):
            stored = self.folder.record(trial_id) or self.folder.failure(trial_id)
            if isinstance(stored, Record):
                self.records[trial_id] = stored
            if stored:
                rows.append(trial_row(entry.role, entry.settings, seed, stored))
        return rows

    def _add_controls(self) -> None:
        errors = {row["id"]: final_error(row) for row in self.rows}
        mapped = (entry for entry in self.manifest.entries if entry.role == "map")
        for entry, cell in zip(mapped, self.cells, strict=True):
            for row in cell.rows if entry.settings["eval.control"] else []:
                row["control_nmse"] = errors.get(Trial(control_of(entry.settings), row["seed"]).id)

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def path(self) -> Path:
        return self.folder.path

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per trial: the contents of results.csv."""
        return trials_frame([row for row in self.rows if row["role"] != "candidate"])

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """A search's candidates, which `table` leaves out: the contents of candidates.csv."""
        return candidates_frame(self.accounts)

    @cached_property
    def optuna_studies(self) -> list["optuna.Study"]:
        """A search as Optuna sees it, one study for each cell of the grid."""
        from study.results.optuna_study import rebuild

        studies = [rebuild(a.search, a.candidates, self.name) for a in self.accounts]
        for study, account in zip(studies, self.accounts, strict=True):
            study.set_user_attr("cell", account.where)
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
        return [row for row in self.rows if row.get("verdict") == "failed"]

    @property
    def caveats(self) -> list[str]:
        """What a reader must know before quoting these results."""
        return self.caveats_of(self.rows)

    def caveats_of(self, rows: list[Row]) -> list[str]:
        """`rows` may come from another test of the same learners."""
        outdated = sum(record.numerics < NUMERICS for record in self.records.values())
        total = len(self.rows) + self.missing
        tested = {row["id"] for row in rows if row.get("verdict") != "failed"}
        crashed = [row for row in self.failed if row["id"] not in tested]
        crowded = sum(
            "r2" in row and row.get("learner.state_dim", 0) > row["eval.sequences"] / 10
            for row in rows
        )
        tuned = self.manifest.search is not None and self.manifest.search.mode == "tune"
        helped = sum(
            any(map(row.get, ("data.train_size", "data.label_noise", "data.file")))
            and (row.get("train.keep_best") or tuned)
            for row in rows
            if row["role"] != "candidate"
        )
        finishes = (record.finish for record in self.records.values() if record.finish)
        skipped = sum(finish.ending == "skipped" for finish in finishes)
        pinned = sum(map(forgoes_finish, rows))
        classes = listed_classes(self.cells, self.records)
        cut_off = any(listed.compared_length in listed.sufficient_lengths for listed in classes)
        coarse = [
            needed
            for row in rows
            if row.keys() >= {"token_accuracy", "eval.sequences"}
            and row["eval.sequences"] < (needed := round(FEWEST_MISTAKES / row["eval.tolerance"]))
        ]
        idle = idle_arguments(self.records)
        notes = {
            f"Trials that differ in {' or '.join(idle)} have the very same numbers; check that "
            "your code uses that argument.": idle,
            f"For {len(coarse)} of the learners there were too few test examples, so a verdict may "
            f"miss a failure; raise eval.sequences to {max(coarse, default=0)}.": coarse,
            "Some values of sufficient_length equal train.compared_length, and the true ones may "
            "be larger; raise that length.": cut_off,
            f"The exact finish was skipped for {pinned} of the learners, as it would take their "
            "weights off the grid of learner.weight_step.": pinned,
            f"The exact finish was skipped for {skipped} of the learners, as they have over "
            f"{MAX_FINISHED:,} parameters.": skipped,
            f"R² is underestimated for {crowded} learners, whose state is large for the number of "
            "test sequences; raise eval.sequences to ten times the state size.": crowded,
            f"{helped} learners had finite or noisy training data, and yet their best weights or "
            "settings were chosen on further sequences with clean labels.": helped,
            f"{self.missing} of {total} trials have not run yet.": self.missing,
            f"{len(crashed)} of {total} trials crashed, and run again next time.": crashed,
            f"{outdated} records predate a correction to the numbers (column numerics below "
            f"{NUMERICS}); to run them again, delete them here and in any --storage.": outdated,
        }
        damaged = [f"{path.name} is damaged and left out." for path in self.folder.damaged.values()]
        on_data = warnings_on(rows, self.manifest.attachments)
        return [note for note, applies in notes.items() if applies] + on_data + damaged

    def __repr__(self) -> str:
        return f"<Results of {self.name!r}: {len(self.rows)} trials; see .table and .curves>"
