"""Finding a study's trained learners, and their weights."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from study.preflight.trust import require_trust, trust
from study.results.index import delete_index, training_id_of
from study.results.results import Results
from study.settings.study_file.concealment import restore_folders
from study.settings.trials import Trial
from study.settings.user_files.undeclared import edited_files
from study.store.folder import Folder
from study.store.formats import Damaged, Finished, Record
from study.support.errors import StudyError, suggest

if TYPE_CHECKING:
    from study.trial import StoredTrial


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
            trial = Trial(entry.settings, seed, entry.tuning, entry.cutoffs).with_attachments(
                attachments
            )
            record = results.records.get(trial_id)
            if not record and trial.training_id in untested():
                record = folder.record(untested()[trial.training_id])
            if record:
                yield TrainedLearner(trial_id, entry.role, trial, record)


def allow_code(results: Results, trials: list[Trial], trust_code: bool) -> None:
    """Raise `StudyError` unless these trials' code may run, and would read what it read then."""
    used = {
        name: code for trial in trials for name, code in trial.attachments.items() if code.module
    }
    if trust_code:
        with suppress(OSError):  # Without a note, the next call only has to allow it again.
            trust(used)
    else:
        require_trust(used, results.path)
    if changed := [path for code in used.values() for path in edited_files(code)]:
        raise StudyError(
            f"{changed[0]} has changed since the learners of {results.name} were trained with it. "
            "Restore that file, or let `run` train them again"
        )


def with_weights(folder: Folder, record: Record) -> Finished:
    """Return the record with its weights, or raise `StudyError` if they are unsound."""
    try:
        return Finished(record, folder.weights(record.id, record.weights_sha256))
    except Damaged:
        delete_index(folder)
        path = folder.weights_path(record.id)
        raise StudyError(f"{path} is missing or damaged; `run` trains it again") from None


def open_trial(results: Results, trial_id: str, trust_code: bool) -> "StoredTrial":
    if not isinstance(trial_id, str):
        raise StudyError(
            f"expected one trial's id as text, such as results.table.id[0], not a value of the "
            f"type {type(trial_id).__name__}"
        )
    if not (found := next(trained_learners(results, trial_id), None)):
        ids = [planned for _, _, planned in results.manifest.trials()]
        if trial_id in ids:
            raise StudyError(f"{trial_id}: this trial crashed or has not run, so has no learner")
        raise StudyError(f"{trial_id}: {results.name} has no such trial{suggest(trial_id, ids)}")
    allow_code(results, [found.trial], trust_code)
    from study.trial import StoredTrial

    return StoredTrial(found.trial, with_weights(results.folder, found.record))
