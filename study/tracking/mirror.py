"""The updates that make a study's MLflow runs agree with its records.

Every update may be repeated, or cut short at any point: the next one finds what is there.
"""

from pathlib import Path

from pydantic_core import to_json

from study.results.by_trial.columns import Row
from study.results.results import Results
from study.settings.trials import digest
from study.store.cache import Cache
from study.store.files import checksum
from study.store.folder import DAMAGED, Folder
from study.store.formats import Record
from study.tracking.annotations import COUNTS, FINGERPRINT, JUDGEMENTS, NO_ARTIFACTS, as_removed
from study.tracking.content import SUMMARY, RunContent, live_metrics, summary_content, trial_content
from study.tracking.experiment import PAGE, Experiment
from study.tracking.run import FAILED, FINISHED, KILLED, RUNNING, Artifacts, Run, link_stamp
from study.tracking.sync_errors import ArtifactsRefused
from study.tracking.target import Target

SUMMARY_FILES = (
    *("report.html", "figures", "results.csv", "curves.parquet", "summary.csv", "summary.tex"),
    *("frontier.csv", "comparisons.csv", "candidates.csv", "flips.csv", "members.csv"),
)


class Mirror:
    """The writer of one study's runs, for use by one thread at a time."""

    def __init__(
        self, target: Target, folder: Folder, study: str, axes: list[str], thorough: bool
    ) -> None:
        self.folder, self.axes, self.thorough = folder, axes, thorough
        self.experiment = Experiment(target, study)
        self.artifacts = Artifacts(target, ask_server=thorough)

    def start(self, trial_id: str, content: RunContent) -> None:
        run, _ = self.experiment.run_for(trial_id, content)
        run.set_status(RUNNING)

    def log_live_loss(self, trial_id: str, step: int, loss: float) -> None:
        if run := self.experiment.runs.get(trial_id):
            run.log({}, live_metrics(step, loss))

    def complete(self, row: Row, record: Record | None) -> None:
        """Write the run of a trial that has ended. Without a record, it has failed."""
        content, files = trial_content(row, record, self.axes), self._files(row["id"])
        run, logged = self.experiment.run_for(row["id"], content, finished=bool(record))
        for name in set(JUDGEMENTS) - content.tags.keys():
            run.delete_tag(name)
        tags, metrics = {}, []
        if record:
            if FINGERPRINT in run.tags and NO_ARTIFACTS not in run.tags:
                self.artifacts.store(run, files, only_missing=True)
            elif self.artifacts.store(run, files):
                run.delete_tag(NO_ARTIFACTS)
            else:
                tags[NO_ARTIFACTS] = "true"
            if run.tags.get(FINGERPRINT) != content.fingerprint:
                metrics = [point for point in content.metrics if point[0] not in logged]
                tags[FINGERPRINT] = content.fingerprint
        run.log(run.changed_tags(content.tags_keeping_edits) | tags, metrics, run.started)
        run.set_status(FINISHED if record else FAILED)

    def abandon_running(self) -> None:
        if self.experiment.runs_were_read:  # If not, we started none.
            for run in self.experiment.runs.values():
                if run.status == RUNNING:
                    _abandon(run)

    def sync(self, results: Results, findings: list[str]) -> None:
        """Make MLflow hold one run for each result, and a summary."""
        files = [results.path / name for name in SUMMARY_FILES]
        # A trial that was set aside may be back with the same record, and yet other weights.
        dates = [x.stat().st_mtime_ns for x in (*files, results.path / DAMAGED) if x.exists()]
        source = digest([results.digest, findings, self.axes, dates])
        if (unchanged := self.experiment.is_synced(source)) and not self.thorough:
            return
        self.artifacts.refusal = None  # It may have passed.
        rows = dict[str, Row]()
        for row in results.rows:
            rows.setdefault(row["id"], row)
        self._write_trials(rows, results, unchanged)
        self._hide_others(rows, results)
        self._summarize(summary_content(results, findings), files)
        if self.artifacts.refusal:
            raise ArtifactsRefused(self.artifacts.refusal)
        self.experiment.mark_synced(source)

    def _write_trials(self, rows: dict[str, Row], results: Results, unchanged: bool) -> None:
        """Write the runs that are not known to hold their trial, and check the others' files.

        A cache has each run's state after it was last written, with the stamp of its files if they
        were hard links. While that stamp holds, the run's folder need not be opened, which is slow.
        """
        added, written = self._add_in_bulk(rows, results), Cache(results.path, "runs")
        runs, checksums = self.experiment.runs, results.records.checksums
        with_folder = self.artifacts.runs_with_folders()

        def state(trial_id: str) -> str:
            """Return a digest of all that `complete` reads, but for the files and the status."""
            run = runs.get(trial_id)
            found = run and (run.id, sorted(run.tags.items()))
            return checksum(to_json([rows[trial_id], checksums.get(trial_id), self.axes, found]))

        for trial_id, row in rows.items():
            files = self._files(trial_id)
            if trial_id not in added:
                stamp = None if self.thorough else written.get(trial_id, state(trial_id))
                run = runs.get(trial_id)
                if run and _is_whole(run) and (unchanged or stamp is not None):
                    if stamp and run.id in with_folder and stamp == link_stamp(files):
                        continue
                    self.artifacts.store(run, files, only_missing=True)
                    if stamp is None:  # Its tags have not been checked.
                        continue
                else:
                    self.complete(row, results.records.get(trial_id))
            linked = self.artifacts.are_linked(runs[trial_id], files)
            written.put(trial_id, state(trial_id), (linked and link_stamp(files)) or b"")
        written.save(rows)

    def _add_in_bulk(self, rows: dict[str, Row], results: Results) -> set[str]:
        """Add the finished trials that have no run, if the database allows. Return their ids."""
        if not (database := self.experiment.database):
            return set()
        runs, records = self.experiment.runs, results.records
        new = [trial_id for trial_id in rows if trial_id in records and trial_id not in runs]
        for start in range(0, len(new), PAGE):
            ids = new[start : start + PAGE]
            contents = [trial_content(rows[i], records[i], self.axes) for i in ids]
            runs.update(zip(ids, database.add_runs(self.experiment.id, contents), strict=True))
            for trial_id in ids:
                if not self.artifacts.store(runs[trial_id], self._files(trial_id)):
                    runs[trial_id].log({NO_ARTIFACTS: "true"})
        return set(new)

    def _hide_others(self, rows: dict[str, Row], results: Results) -> None:
        """End or hide the runs of trials that have no result. A run comes back with its trial."""
        planned = {trial_id for _, _, trial_id in results.manifest.trials()}
        for key, run in self.experiment.runs.items():
            if key in rows or "trial_id" not in run.tags:
                continue
            if key in planned:
                _abandon(run)
            # On a shared server, a finished run without a record here is someone else's.
            elif run.status != FINISHED or self.folder.record_path(key).exists():
                run.hide(as_removed)

    def _summarize(self, content: RunContent, files: list[Path]) -> None:
        run, _ = self.experiment.run_for(SUMMARY, content)
        self.artifacts.store(run, list(map(str, files)))
        if run.tags.get(COUNTS) != content.fingerprint:
            run.log({COUNTS: content.fingerprint}, content.metrics)
        run.log(run.changed_tags(content.tags_keeping_edits))
        run.set_status(FINISHED)

    def _files(self, trial_id: str) -> list[str]:
        return [self.folder.weights_file(trial_id), self.folder.record_file(trial_id)]


def _is_whole(run: Run) -> bool:
    """Return whether a run is visible and finished, and has been given its files."""
    return not run.deleted and run.status == FINISHED and NO_ARTIFACTS not in run.tags


def _abandon(run: Run) -> None:
    """End the run of a trial that has no result, or hide it if it shows one."""
    if run.deleted or FINGERPRINT in run.tags:
        run.hide(as_removed)
    else:
        run.set_status(KILLED)
