"""The one door to compute: `execute` runs the trials that have no record."""

from dataclasses import dataclass, field

from study.results.tables import Row, trial_row
from study.running.plans import Plan, map_entries
from study.running.progress import Progress
from study.settings import footprint
from study.settings.study_file import Study
from study.settings.trials import Trial, digest
from study.store.folder import Folder
from study.store.formats import Entry, Failure, Manifest, Record
from study.support.display import Display
from study.tracking.content import opening
from study.tracking.tracker import Tracker


@dataclass(eq=False)
class _Following:
    plan: Plan
    entries: list[Entry] = field(default_factory=list)
    awaited: int = 0  # trials


class Executor:
    """Follows a study's plans, keeps its manifest, and passes what the scheduler reports on to the
    folder, MLflow and the display. Ray starts only if some trial has no record.
    """

    def __init__(self, study: Study, folder: Folder, tracker: Tracker, display: Display) -> None:
        self.study, self.folder, self.tracker, self.display = study, folder, tracker, display
        self._plans = list(map(_Following, self._make_plans()))
        self._ready = list(self._plans)
        self._tried: dict[str, tuple[Entry, int]] = {}  # by trial id: its entry and its seed
        self._awaiting: dict[str, list[_Following]] = {}  # by trial id
        self._known: set[str] = set()
        self._began = False
        self._progress = Progress(display)

    def _make_plans(self) -> list[Plan]:
        study = self.study
        if study.search is None:
            return [iter([map_entries((cell.settings for cell in study.cells), study.seeds)])]
        from study.running.search.plans import search_plans

        return search_plans(study, self._rows, self.folder.earlier_entries())

    def execute(self, address: str | None) -> None:
        """Returns once every plan has ended."""
        with self.folder.manifest_kept_unless(lambda: self._began):
            if missing := self._advance():
                self._run(missing, address)

    def _run(self, missing: list[Trial], address: str | None) -> None:
        unplanned = max(0, self.study.size - len(self._known)) if self.study.search else 0
        count = f"about {len(missing) + unplanned}" if unplanned else len(missing)
        others = len(self._known) - len(missing)
        done = f"; the other {others} have records" if others else ""
        self.display.announce(f"Training {count} learner{'s' * (count != 1)}{done}")
        with self._progress.shown(unplanned):
            from study.running.scheduling.runtime import connected
            from study.running.scheduling.tuner import run_trials

            self.tracker.warm_up()
            with connected(address):
                run_trials(missing, self.study.resources, self)

    def _advance(self) -> list[Trial]:
        """Takes each ready plan as far as the records allow. Returns the trials that it lacks."""
        missing = []
        while self._ready:
            following = self._ready.pop()
            for entries in following.plan:
                following.entries += entries
                for entry in entries:
                    missing += self._lacking(entry, following)
                if following.awaited:
                    break
        self._write_manifest()
        for path, aside in self.folder.set_damaged_aside():
            self.display.warn(f"{path} is damaged; it was moved to {aside}, and runs again")
        return missing

    def _lacking(self, entry: Entry, following: _Following) -> list[Trial]:
        new = []
        for trial, trial_id in zip(entry.trials(), entry.ids, strict=True):
            if trial_id not in self._known and not self.folder.record(trial_id):
                self._tried[trial_id], self._awaiting[trial_id] = (entry, trial.seed), []
                self._progress.add(trial_id, footprint.seconds(trial.settings))
                new.append(trial.carrying(self.study.context.attachments))
            self._known.add(trial_id)
            if trial_id in self._awaiting:
                self._awaiting[trial_id].append(following)
                following.awaited += 1
        return new

    def _write_manifest(self) -> None:
        study, entries = self.study, dict[object, Entry]()
        for entry in (entry for following in self._plans for entry in following.entries):
            # Two cells' searches may arrive at one control.
            entries.setdefault(
                digest(entry.settings) if entry.role == "control" else id(entry), entry
            )
        self.folder.write_manifest(
            Manifest(
                name=study.name,
                question=study.question,
                axes=study.axes,
                search=study.search,
                attachments=study.context.attachments,
                entries=list(entries.values()),
            )
        )

    def _rows(self, entry: Entry) -> list[Row]:
        return [self._row(entry, *pair) for pair in zip(entry.seeds, entry.ids, strict=True)]

    def _row(self, entry: Entry, seed: int, trial_id: str) -> Row:
        stored = self.folder.record(trial_id) or self.folder.failure(trial_id)
        assert stored is not None
        return trial_row(entry.role, entry.settings, seed, stored)

    # What follows is the scheduler's `Listener`.

    def more(self) -> list[Trial]:
        return self._advance() if self._ready else []

    def started(self, stack: list[Trial]) -> None:
        self._began = True
        for trial in stack:
            role = self._tried[trial.id][0].role
            content = opening(trial.id, trial.settings, trial.seed, role, self.tracker.axes)
            self.tracker.started(trial.id, content)
        self._progress.begin()

    def progressed(self, stack: list[Trial], step: int, losses: list[float]) -> None:
        for trial, loss in zip(stack, losses, strict=True):
            self.tracker.progressed(trial.id, step, loss)
            self._progress.advance(trial.id, step / trial.settings["train.steps"])

    def finished(self, record: Record, weights: bytes) -> None:
        self.folder.write_record(record, weights)
        self._ended(record.id)

    def failed(self, failure: Failure) -> None:
        self.folder.write_failure(failure)
        self._ended(failure.id)

    def _ended(self, trial_id: str) -> None:
        self.tracker.ended(self._row(*self._tried.pop(trial_id), trial_id))
        self._progress.finish(trial_id)
        for following in self._awaiting.pop(trial_id):
            following.awaited -= 1
            if not following.awaited:
                self._ready.append(following)
