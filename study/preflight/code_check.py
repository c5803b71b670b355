"""Deciding whether trials that other code has computed may stand for today's."""

from study.preflight.process import PreflightError, PreflightProcess
from study.results.index import Index, IndexEntry
from study.settings.dotted import Settings
from study.settings.study_file.study import Study
from study.settings.trials import Trial, code_path_digest
from study.store.formats import Finished
from study.store.migrate import complete_settings
from study.support.display import Display
from study.support.errors import StudyError
from study.support.versions import code_digest


class CodeCheck:
    """A check that repeats the start and the test of one stored trial of each kind.

    To see edits that act later, it also trains one trial whole for each way of training. Every
    trial with code of the user's is tried, as one seed may break a rule that another keeps.
    """

    def __init__(self, study: Study, preflight: PreflightProcess, display: Display) -> None:
        self.study, self.preflight, self.display = study, preflight, display
        self._same: dict[tuple[str, str], bool] = {}  # by code, and by kind or id
        self._trains_the_same: dict[tuple[str, str], bool | None] = {}  # by code and way

    def passes(self, index: Index, trial_id: str, entry: IndexEntry) -> bool:
        """Return whether today's code computes the numbers of a stored trial."""
        if code_digest() in (entry.code, entry.confirmed_by):
            return True
        if (key := (entry.code, trial_id if entry.user_code else entry.kind)) not in self._same:
            try:
                self._same[key] = self._try(index, trial_id)
            except PreflightError as error:  # That shows nothing either way.
                raise StudyError(
                    f"{index.folder.record_path(trial_id)}: other code computed this trial, and "
                    f"today's code could not try it again: {error}"
                ) from None
        if self._same[key]:
            index.confirm(entry, code_digest())
        return self._same[key]

    def _try(self, index: Index, trial_id: str) -> bool:
        if not self._same:
            self.display.say("Other code computed the stored trials: trying one of each kind again")
        record = index.folder.record(trial_id)
        assert record is not None
        trial = Trial(complete_settings(record.settings), record.seed)
        stored = Finished(record, index.folder.weights(trial_id, record.weights_sha256))
        trial = trial.with_attachments(self.study.context.attachments)
        if not self.preflight.computes_the_same(trial, stored):
            return False
        way = record.code, _way_of_training(record.settings)
        if self._trains_the_same.get(way) is None:
            self._trains_the_same[way] = self.preflight.trains_the_same(trial, stored)
        return self._trains_the_same[way] is not False


def _way_of_training(cell: Settings) -> str:
    """Return a digest of what decides how training goes. A learner of the user's has a say."""
    decisive = ("train.", "learner." if "learner.digest" in cell else "learner.weight_")
    return code_path_digest({k: x for k, x in cell.items() if k.startswith(decisive)})
