"""Following a study's plans to the trials that must run, and listing them in its manifest."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from study.results.by_trial.tables import Row, trial_row
from study.reuse.finished import FinishedTrials
from study.running.plans import Plan, map_entries
from study.settings.study_file.concealment import hide_folders, without_private_text
from study.settings.study_file.study import Study
from study.settings.trials import Trial, digest, tolerances
from study.store.formats import Entry, Manifest
from study.support.display import Display
from study.support.versions import code_digest


@dataclass(eq=False)
class _PlanState:
    plan: Plan
    entries: list[Entry] = field(default_factory=list)  # that it has yielded
    awaited: int = 0  # how many of their trials have yet to end


class Pending(NamedTuple):
    """A trial that is due or running."""

    entry: Entry
    trial: Trial
    plans: list[_PlanState]  # that wait for it


class Planner:
    """The state of a study's plans: one for a grid, or one for each cell of a search."""

    def __init__(self, study: Study, finished: FinishedTrials, display: Display) -> None:
        self.study, self.folder = study, finished.folder
        self.planned: set[str] = set()  # the ids of all trials so far
        self.pending: dict[str, Pending] = {}  # by trial id
        self._finished, self._display = finished, display
        self._ended: set[str] = set()  # the ids of the trials that have ended in this run
        self._plans = list(map(_PlanState, self._make_plans()))
        self._ready = list(self._plans)
        self._tolerances = tolerances(cell.settings for cell in study.cells)
        self._attachments = hide_folders(study.context.attachments)

    def _make_plans(self) -> list[Plan]:
        study = self.study
        if study.search is None:
            return [iter([map_entries((cell.settings for cell in study.cells), study.seeds)])]
        from study.running.search.plans import search_plans

        return search_plans(study, self._rows, self.folder.earlier_entries())

    def advance(self) -> list[Trial]:
        """Take each plan as far as the records allow, and return the trials that became due."""
        if not self._ready:
            return []
        due = []
        while self._ready:
            state = self._ready.pop()
            for entries in state.plan:
                for entry in entries:
                    due += self._add(entry, state)
                if state.awaited:
                    break
        self._write_manifest()
        self._finished.report_changes(self._display)
        return due

    def end(self, trial_id: str) -> Row:
        """Note that a pending trial has its record or its failure, and return its row."""
        entry, trial, plans = self.pending.pop(trial_id)
        self._ended.add(trial_id)
        for state in plans:
            state.awaited -= 1
            if not state.awaited:
                self._ready.append(state)
        return self._row(entry, trial.seed, trial_id)

    def _add(self, entry: Entry, state: _PlanState) -> list[Trial]:
        state.entries.append(entry)
        due = []
        for trial, trial_id in zip(entry.trials(), entry.ids, strict=True):
            if self._is_due(trial_id, trial):
                trial = trial.with_attachments(self.study.context.attachments)
                due.append(replace(trial, other_tolerances=self._tolerances))
                self.pending[trial_id] = Pending(entry, due[-1], [])
            self.planned.add(trial_id)
            if trial_id in self.pending:
                self.pending[trial_id].plans.append(state)
                state.awaited += 1
        return due

    def _is_due(self, trial_id: str, trial: Trial) -> bool:
        if trial_id in self.pending or trial_id in self._ended:
            return False
        if trial_id not in self.planned and not self._finished.obtain(trial_id):
            return True
        # Cells of several tolerances share a trial, and any of them may need more examples.
        return self._finished.lacks_examples(trial_id, trial)

    def _write_manifest(self) -> None:
        study, entries = self.study, dict[object, Entry]()
        for entry in (entry for state in self._plans for entry in state.entries):
            # Two cells' searches may arrive at one control.
            key = digest(entry.settings) if entry.role == "control" else id(entry)
            entries.setdefault(key, entry)
        manifest = Manifest(
            name=study.name,
            question=without_private_text(study.question, Path()),
            axes=study.axes,
            search=study.search,
            attachments=self._attachments,
            entries=list(entries.values()),
            code=code_digest(),
            study_file=study.text,
            overrides=study.overrides,
        )
        self.folder.write_manifest(manifest)

    def _rows(self, entry: Entry) -> list[Row]:
        return [self._row(entry, *pair) for pair in zip(entry.seeds, entry.ids, strict=True)]

    def _row(self, entry: Entry, seed: int, trial_id: str) -> Row:
        stored = self.folder.record(trial_id) or self.folder.failure(trial_id)
        assert stored is not None
        return trial_row(entry.role, entry.settings, seed, stored)
