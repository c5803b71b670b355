"""Finding a study's trained learners, and their weights."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from study.results.index import distrust_index
from study.results.results import Results
from study.settings.trials import Trial
from study.store.folder import Folder
from study.store.formats import Damaged, Finished, Record
from study.support.errors import StudyError, suggest

if TYPE_CHECKING:
    from study.trial import Opened


class Trained(NamedTuple):
    id: str  # that the trial has in the study
    role: str
    trial: Trial
    record: Record


def trained(results: Results, only: str | None = None) -> Iterator[Trained]:
    """Those of the study's trials that have a learner, or the one with that id."""
    for entry, seed, trial_id in results.manifest.trials():
        if only in (None, trial_id):
            trial = Trial(entry.settings, seed, entry.tuning, entry.cutoffs)
            trial = trial.carrying(results.manifest.attachments)
            # A learner whose own test failed is kept under its training id.
            if record := results.records.get(trial_id) or results.folder.record(trial.training_id):
                yield Trained(trial_id, entry.role, trial, record)


def with_weights(folder: Folder, record: Record) -> Finished:
    """Raises `StudyError` unless the weights are sound."""
    try:
        return Finished(record, folder.weights(record.id, record.weights_sha256))
    except Damaged:
        distrust_index(folder)
        path = folder.weights_path(record.id)
        raise StudyError(f"{path} is missing or damaged; `run` trains it again") from None


def opened(results: Results, trial_id: str) -> "Opened":
    if not isinstance(trial_id, str):
        raise StudyError(
            f"expected one trial's id as text, such as results.table.id[0], not a value of the "
            f"type {type(trial_id).__name__}"
        )
    if not (found := next(trained(results, trial_id), None)):
        ids = [planned for _, _, planned in results.manifest.trials()]
        if trial_id in ids:
            raise StudyError(f"{trial_id}: this trial crashed or has not run, so has no learner")
        raise StudyError(f"{trial_id}: {results.name} has no such trial{suggest(trial_id, ids)}")
    from study.trial import Opened

    return Opened(found.trial, with_weights(results.folder, found.record))
