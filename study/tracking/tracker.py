"""Keeping MLflow up to date without ever holding up a study.

Updates go through one background thread, and one that fails is dropped. The records hold
everything, so `sync` makes up for whatever was missed, at the end or in a later `report`.
"""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING

from study.results.by_trial.causes import CAUSES
from study.results.by_trial.tables import Row
from study.results.by_trial.verdicts import VERDICTS
from study.results.results import Results
from study.settings.trials import digest
from study.store.folder import DAMAGED, Folder
from study.store.formats import Record
from study.tracking.annotations import NAME, NOTE, as_markdown
from study.tracking.content import Content, closing, opening
from study.tracking.sync_errors import ArtifactsRefused, Trouble
from study.tracking.target import RunsPage, Target

if TYPE_CHECKING:
    from study.tracking.experiment import Experiment

PAUSE_SECONDS = 15  # after a failure
LIVE_SECONDS = 10  # between points of a run's live loss
LINK_SECONDS = 30  # that the report waits for its links into MLflow
SUMMARY_FILES = (
    *("report.html", "figures", "results.csv", "curves.parquet", "summary.csv", "summary.tex"),
    *("frontier.csv", "comparisons.csv", "candidates.csv", "flips.csv", "members.csv"),
)


class Tracker:
    def __init__(
        self,
        target: Target,
        folder: Folder,
        name: str,
        axes: list[str],
        warn: Callable[[str], None] = lambda text: None,
        thorough: bool = False,
    ) -> None:
        """`warn` hears at once of the first update that fails. If `thorough`, it looks at each
        run although the study has not changed, and asks even a server for the run's files.
        """
        self._thorough = thorough
        self._warn: Callable[[str], None] | None = warn
        self.target, self.folder, self.name, self.axes = target, folder, name, axes
        self._thread = ThreadPoolExecutor(1, "mlflow")
        self._experiment: Experiment | None = None
        self._paused_until = 0.0
        self._live: dict[str, float] = {}  # for each trial in training, when it was last logged

    def _open(self) -> "Experiment":
        # Imported here, on the thread, so that training does not wait for it.
        from study.tracking.experiment import Experiment

        self._experiment = self._experiment or Experiment(self.target, self.name)
        return self._experiment

    def _later(self, update: Callable[["Experiment"], None]) -> None:
        def attempt() -> None:
            if time.monotonic() >= self._paused_until:
                try:
                    update(self._open())
                except Exception as error:
                    self._experiment, self._paused_until = None, time.monotonic() + PAUSE_SECONDS
                    warn, self._warn = self._warn, None
                    if warn:
                        trouble = Trouble.of(error, self.target)
                        warn(f"{trouble.told(self.target)} The study goes on")

        self._thread.submit(attempt)

    @property
    def experiment_id(self) -> str:
        return self._open().id

    def page(self) -> RunsPage | None:
        """None where MLflow does not answer soon. `sync` then says why."""
        if self._experiment is None and time.monotonic() >= self._paused_until:
            wait([self._thread.submit(self._open)], LINK_SECONDS)
        experiment, address = self._experiment, self.target.ui_address
        return RunsPage(address, experiment.id) if experiment and address else None

    def warm_up(self) -> None:
        """Opens the experiment while Ray starts, when the cores are idle."""
        self._later(lambda experiment: None)

    def started(self, trial_id: str, content: Content) -> None:
        def begin(experiment: "Experiment") -> None:
            if trial_id in self._live:  # It may have finished while this waited its turn.
                experiment.begin(trial_id, content)

        self._live[trial_id] = time.monotonic()
        self._later(begin)

    def progressed(self, trial_id: str, step: int, loss: float) -> None:
        if time.monotonic() - self._live[trial_id] >= LIVE_SECONDS:
            self._live[trial_id] = time.monotonic()
            self._later(lambda experiment: experiment.log_live(trial_id, step, loss))

    def ended(self, row: Row) -> None:
        self._live.pop(row["id"], None)
        self._later(
            lambda experiment: self._complete(experiment, row, self.folder.record(row["id"]))
        )

    def _content(self, row: Row, record: Record | None) -> Content:
        settings = {key: value for key, value in row.items() if "." in key}
        return closing(
            opening(row["id"], settings, row["seed"], row["role"], self.axes), row, record
        )

    def _files(self, trial_id: str) -> list[Path]:
        return [self.folder.weights_path(trial_id), self.folder.record_path(trial_id)]

    def _complete(self, experiment: "Experiment", row: Row, record: Record | None) -> None:
        content, status = self._content(row, record), "FINISHED" if record else "FAILED"
        experiment.complete(row["id"], content, status, self._files(row["id"]), self._thorough)

    def sync(self, results: Results, findings: list[str]) -> Trouble | None:
        """Makes MLflow hold one run for each result, and a summary. Returns why it could not."""
        files = [results.path / name for name in SUMMARY_FILES]
        # A trial that was set aside may be back with the same record, and yet other weights.
        dates = [x.stat().st_mtime_ns for x in (*files, results.path / DAMAGED) if x.exists()]
        source = digest([results.digest, findings, self.axes, dates])

        def reconcile(experiment: "Experiment") -> None:
            if (unchanged := experiment.synced == source) and not self._thorough:
                return
            experiment.artifacts.refusal = None  # It may have passed.
            rows, records = dict[str, Row](), results.records
            for row in results.rows:
                rows.setdefault(row["id"], row)
            new = {i: row for i, row in rows.items() if i in records and i not in experiment.runs}
            experiment.add((i, self._content(new[i], records[i]), self._files(i)) for i in new)
            for i, row in rows.items():
                if i not in new and not (unchanged and experiment.restore(i, self._files(i))):
                    self._complete(experiment, row, records.get(i))
            planned = {trial_id for _, _, trial_id in results.manifest.trials()}
            for key, run in experiment.runs.items():
                if key in rows or "trial_id" not in run.tags:
                    continue
                if key in planned:
                    experiment.abandon(key)
                # On a shared server, a finished run without a record here is someone else's.
                elif run.status != "FINISHED" or self.folder.record_path(key).exists():
                    experiment.retire(key)
            experiment.summarize(_summary(results, findings), files)
            if experiment.artifacts.refusal:
                raise ArtifactsRefused(experiment.artifacts.refusal)
            experiment.synced = source

        return self._last(reconcile)

    def interrupt(self) -> None:
        """Drops the waiting updates, and marks the runs that were training as killed."""
        self._paused_until = float("inf")
        self._thread.shutdown(cancel_futures=True)
        if self._experiment:
            self._last(lambda experiment: experiment.abandon_running())

    def _last(self, update: Callable[["Experiment"], None]) -> Trouble | None:
        self._thread.shutdown(cancel_futures=True)  # `sync` does the rest, and sooner.
        problem = None
        for _ in range(2):  # The first try may only find that the connection has gone stale.
            try:
                update(self._open())
            except Exception as error:
                self._experiment, problem = None, Trouble.of(error, self.target)
            else:
                return None
        return problem


def _summary(results: Results, findings: list[str]) -> Content:
    mapped = [row for row in results.rows if row["role"] == "map"]
    counts = Counter(row.get(column) for row in mapped for column in ("verdict", "cause"))
    note = as_markdown(filter(None, [results.manifest.question, *results.caveats, *findings]))
    tags = {"role": "summary", NAME: "summary", NOTE: note}
    return Content({}, tags, [(f"count_{name}", counts[name], 0) for name in (*VERDICTS, *CAUSES)])
