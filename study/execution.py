"""The one door to compute: `execute` runs the trials that have no record."""

from contextlib import ExitStack

from study.display import Display
from study.results.tables import Row, trial_row
from study.settings.study_file import Study
from study.settings.trials import Trial
from study.store.folder import Folder
from study.store.formats import Entry, Failure, Manifest, Record
from study.tracking.content import opening
from study.tracking.tracker import Tracker


class Executor(ExitStack):
    """Keeps the manifest, and passes what the scheduler reports to the folder, MLflow and the
    display. Ray starts when a trial first needs it, and stops when this context ends.
    """

    def __init__(
        self, study: Study, folder: Folder, tracker: Tracker, display: Display, address: str | None
    ) -> None:
        super().__init__()
        self.study, self.folder, self.tracker, self.display = study, folder, tracker, display
        self.address = address
        self.manifest = Manifest(
            name=study.name, question=study.question, axes=study.axes, entries=[]
        )
        self._tried: dict[str, tuple[Entry, int]] = {}  # by trial id: its cell and seed

    def execute(self, entries: list[Entry]) -> None:
        """Adds the entries to the study, and returns once each trial has finished or failed."""
        missing = []
        for entry in entries:
            for trial, trial_id in zip(entry.trials(), entry.ids, strict=True):
                if trial_id not in self._tried and not self.folder.record(trial_id):
                    self._tried[trial_id] = entry, trial.seed
                    missing.append(trial)
        for path, aside in self.folder.set_damaged_aside():
            self.display.warn(f"{path} is damaged; it was moved to {aside}, and runs again")
        self.manifest.entries += entries
        self.folder.write_manifest(self.manifest)
        if not missing:
            return
        with self.display.progress(missing, len({i for entry in entries for i in entry.ids})):
            from study.scheduling.runtime import connected
            from study.scheduling.tuner import run_trials

            self.tracker.warm_up()
            self.enter_context(connected(self.address))
            run_trials(missing, self.study.resources, self)

    def rows(self, entry: Entry) -> list[Row]:
        """The results of an entry that has been executed."""
        return [self._row(entry, *pair) for pair in zip(entry.seeds, entry.ids, strict=True)]

    def _row(self, entry: Entry, seed: int, trial_id: str) -> Row:
        stored = self.folder.record(trial_id) or self.folder.failure(trial_id)
        assert stored is not None
        return trial_row(entry.role, entry.settings, seed, stored)

    def started(self, stack: list[Trial]) -> None:
        for trial in stack:
            role = self._tried[trial.id][0].role
            content = opening(trial.id, trial.settings, trial.seed, role, self.manifest.axes)
            self.tracker.started(trial.id, content)
            self.display.advance(trial.id, 0.0)

    def progressed(self, stack: list[Trial], step: int, losses: list[float]) -> None:
        for trial, loss in zip(stack, losses, strict=True):
            self.tracker.progressed(trial.id, step, loss)
            self.display.advance(trial.id, step / trial.settings["train.steps"])

    def finished(self, record: Record, weights: bytes) -> None:
        self.folder.write_record(record, weights)
        self._ended(record.id)

    def failed(self, failure: Failure) -> None:
        self.folder.write_failure(failure)
        self._ended(failure.id)

    def _ended(self, trial_id: str) -> None:
        self.tracker.ended(self._row(*self._tried[trial_id], trial_id))
        self.display.finish(trial_id)
