"""Finding a study's trained learners, and their weights."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from study.results.index import delete_index, training_id_of
from study.results.results import Results
from study.settings.study_file.concealment import restore_folders
from study.settings.trials import Trial
from study.store.folder import Folder
from study.store.formats import Damaged, Finished, Record
from study.support.errors import StudyError


class TrainedLearner(NamedTuple):
    id: str  # that the trial has in the study
    role: str
    trial: Trial
    record: Record


def trained_learners(results: Results, only: str | None = None) -> Iterator[TrainedLearner]:
    """Yield the study's trials that have a learner, or `only` the one with that id."""
    attachments, folder = restore_folders(results.manifest.attachments), results.folder

    @cache
    def untested() -> dict[str | None, str]:
        """Return the records of the learners whose own test failed, by their training id."""
        planned = {trial_id for _, _, trial_id in results.manifest.trials()}
        others = (i for i in folder.recorded_ids() if i not in planned)
        records = (record for i in others if (record := folder.record(i)))
        return {training_id_of(r): r.id for r in records if not r.measurements}

    for entry, seed, trial_id in results.manifest.trials():
        if only in (None, trial_id):
            trial = Trial(entry.settings, seed, entry.tuning, entry.cutoffs)
            record = results.records.get(trial_id)
            if not record and trial.training_id in untested():
                record = folder.record(untested()[trial.training_id])
            if record:
                trial = trial.with_attachments(attachments)
                yield TrainedLearner(trial_id, entry.role, trial, record)


def with_weights(folder: Folder, record: Record) -> Finished:
    """Return the record with its weights, or raise `StudyError` if they are unsound."""
    try:
        return Finished(record, folder.weights(record.id, record.weights_sha256))
    except Damaged:
        delete_index(folder)
        path = folder.weights_path(record.id)
        raise StudyError(f"{path} is missing or damaged; `run` trains it again") from None
