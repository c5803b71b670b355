"""The background thread that keeps MLflow up to date without ever holding up a study.

An update that fails is dropped. The records hold everything, so `sync` makes up for whatever was
missed, at the end or in a later `report`. A database on a shared file system gets only that.
"""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TYPE_CHECKING

from study.results.by_trial.columns import Row
from study.results.results import Results
from study.settings.trials import Trial
from study.store.folder import Folder
from study.tracking.content import initial_content
from study.tracking.sync_errors import SyncFailure, diagnose
from study.tracking.target import RunsPage, Target
from study.tracking.working_copy import needs_copy, safely_opened

if TYPE_CHECKING:
    from study.tracking.mirror import Mirror

PAUSE_SECONDS = 15  # after a failure
LIVE_SECONDS = 10  # between points of a run's live loss
LINK_SECONDS = 30  # that the report waits for its links into MLflow
LEASE_SECONDS = 60.0  # that a study waits for another command to put a shared database back
Update = Callable[["Mirror"], None]


@dataclass
class Tracker:
    target: Target
    folder: Folder
    name: str
    axes: list[str]
    warn: Callable[[str], None] | None = None  # hears at once of the first update that fails
    thorough: bool = False  # whether to check each run and its files, although nothing has changed

    def __post_init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "mlflow")
        self._mirror: Mirror | None = None
        self._experiment_id: str | None = None
        self._is_live = not needs_copy(self.target)
        self._paused_until, self._patience = 0.0, LEASE_SECONDS
        self._live: dict[str, float] = {}  # for each trial in training, when it was last logged

    @property
    def experiment_id(self) -> str:
        self._apply(lambda mirror: None)
        assert self._experiment_id
        return self._experiment_id

    def page(self) -> RunsPage | None:
        """Return where the UI shows the runs, or None if MLflow does not answer soon."""
        if self._mirror is None and time.monotonic() >= self._paused_until:
            wait([self._thread.submit(self._apply, lambda mirror: None)], LINK_SECONDS)
        experiment, address = self._experiment_id, self.target.ui_address
        return RunsPage(address, experiment) if experiment and address else None

    def warm_up(self) -> None:
        """Open the experiment while a cluster's workers start."""
        self._submit(lambda mirror: None)

    def started(self, trial: Trial, role: str) -> None:
        content = initial_content(trial.id, trial.settings, trial.seed, role, self.axes)

        def start(mirror: "Mirror") -> None:
            if trial.id in self._live:  # It may have finished while this waited its turn.
                mirror.start(trial.id, content)

        self._live[trial.id] = time.monotonic()
        self._submit(start)

    def progressed(self, trial_id: str, step: int, loss: float) -> None:
        if time.monotonic() - self._live[trial_id] >= LIVE_SECONDS:
            self._live[trial_id] = time.monotonic()
            self._submit(lambda mirror: mirror.log_live_loss(trial_id, step, loss))

    def ended(self, row: Row) -> None:
        self._live.pop(row["id"], None)
        self._submit(lambda mirror: mirror.complete(row, self.folder.record(row["id"])))

    def sync(self, results: Results, findings: list[str]) -> SyncFailure | None:
        """Make MLflow hold one run for each result, and a summary. Return why it could not."""
        return self._finish_with(lambda mirror: mirror.sync(results, findings))

    def interrupt(self) -> None:
        """Drop the waiting updates, and mark the runs that were training as killed."""
        self._paused_until = math.inf
        self._thread.shutdown(cancel_futures=True)
        if self._mirror:
            self._finish_with(lambda mirror: mirror.abandon_running())

    def _apply(self, update: Update) -> None:
        # Imported here, on the thread, so that training does not wait for MLflow's import.
        from study.tracking.mirror import Mirror

        if self._mirror:
            return update(self._mirror)
        patience, self._patience = self._patience, 0.0  # Once is enough to wait in vain.
        with safely_opened(self.target, patience) as (target, _):
            self._patience = patience
            mirror = Mirror(target, self.folder, self.name, self.axes, self.thorough)
            self._experiment_id = mirror.experiment.id
            if target is self.target:  # A working copy ends with this block.
                self._mirror = mirror
            update(mirror)

    def _attempt(self, update: Update) -> SyncFailure | None:
        try:
            self._apply(update)
        except Exception as error:
            self._mirror = None
            return diagnose(error, self.target)
        return None

    def _submit(self, update: Update) -> None:
        def attempt_unless_paused() -> None:
            if time.monotonic() >= self._paused_until and (failure := self._attempt(update)):
                self._paused_until = time.monotonic() + PAUSE_SECONDS
                warn, self.warn = self.warn, None
                if warn:
                    warn(f"{failure.message(self.target)} The study goes on")

        if self._is_live:
            self._thread.submit(attempt_unless_paused)

    def _finish_with(self, update: Update) -> SyncFailure | None:
        """Drop the waiting updates, and make this last one on the calling thread."""
        self._thread.shutdown(cancel_futures=True)
        if (failure := self._attempt(update)) is None or not self._is_live:
            return failure
        return self._attempt(update)  # The first try may only have found a stale connection.
