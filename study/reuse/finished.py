"""The finished trials that a run can draw on: its folder's, and those of the studies beside it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from study.results.index import Index, Indexed
from study.settings.catalog import task
from study.settings.trials import Trial
from study.store.folder import Folder, studies_in
from study.store.formats import NUMERICS, Damaged, Finished, Record
from study.support.errors import StudyError

# Tells whether today's code computes the stored trial with that id in that index.
CodeCheck = Callable[[Index, str, Indexed], bool]
MOST_NAMED = 5  # damaged files, in one warning


class FinishedTrials:
    """No learner is taken from a record that predates a correction, has unsound weights, or fails
    the check of its code.
    """

    def __init__(self, folder: Folder, check: CodeCheck | None = None, anew: bool = False) -> None:
        """Without `check`, a record serves whatever code has computed it."""
        self.folder, self.index, self._check = folder, Index(folder, anew), check
        self._offered: dict[str, str] = {}  # by training id, the records of this run

    @cached_property
    def _others(self) -> list[Index]:
        own = self.folder.path.resolve()
        return [Index(x) for x in studies_in(self.folder.path.parent) if x.path.resolve() != own]

    def has(self, trial_id: str) -> bool:
        return self._is_current(self.index, trial_id)

    def is_outdated(self, trial_id: str) -> bool:
        """Return whether the trial is whole, but today's code would compute it otherwise."""
        return not self.has(trial_id) and bool(self.index.whole(trial_id))

    def lacks_examples(self, trial_id: str, trial: Trial) -> bool:
        """Return whether a trial that the folder has must draw more examples for its verdict."""
        if task(trial.settings).least_squares or "data.file" in trial.settings:
            return False
        entry = self.index.get(trial_id)
        row = entry and self.index.row(trial_id, entry, trial.settings, trial.seed)
        return bool(row and row.get("decided") is False)

    def _is_current(self, index: Index, trial_id: str) -> bool:
        if not (entry := index.whole(trial_id)):
            return False
        return not self._check or self._check(index, trial_id, entry)

    def flaw(self, trial_id: str) -> str | None:
        """Return a sentence on the trial's damaged or missing file, if it has one."""
        record = self.folder.record_path(trial_id)
        if not record.exists() or self.index.whole(trial_id):
            return None
        weights = self.folder.weights_path(trial_id)
        blamed = weights if self.index.get(trial_id) else record
        return f"{blamed} is {'damaged' if blamed.exists() else 'missing'}"

    def elsewhere(self, trial_id: str) -> Folder | None:
        """Another study that has run this very trial.

        Weights without a checksum count only as a `learner`, which a worker checks by its errors.
        """
        for index in self._others:
            if (entry := self._serving(index, trial_id)) and entry.weights_sha256:
                return index.folder
        return None

    def copy(self, trial_id: str) -> Folder | None:
        """Copies the trial from another study, and returns that. So each folder stands alone."""
        if (other := self.elsewhere(trial_id)) and (found := self._read(other, trial_id)):
            self.folder.write_record(*found)
            return other
        return None

    def offer(self, training_id: str, record: Record) -> None:
        """Lets other trials take the learner of this new record."""
        self._offered[training_id] = record.id

    def has_learner(self, training_id: str) -> bool:
        return any(self._sources(training_id))

    def flaws_of_learner(self, training_id: str) -> list[str]:
        """Of the folder's own records that should have held this learner."""
        own = (i for index, i in self._by_training.get(training_id, ()) if index is self.index)
        return [flaw for i in own if (flaw := self.flaw(i))]

    def learner(self, training_id: str) -> Finished | None:
        found = (self._read(folder, trial_id) for folder, trial_id in self._sources(training_id))
        return next(filter(None, found), None)

    def save(self) -> None:
        """The others' indexes too, or every run would read all their records."""
        for index in (self.index, *self._others):
            index.save()

    def _sources(self, training_id: str) -> Iterator[tuple[Folder, str]]:
        if training_id in self._offered:
            yield self.folder, self._offered[training_id]
        for index, trial_id in self._by_training.get(training_id, ()):
            if self._serving(index, trial_id):
                yield index.folder, trial_id

    def _serving(self, index: Index, trial_id: str) -> Indexed | None:
        """Trials of the user's code stay within their study, as no id covers all that it sees."""
        with suppress(OSError, StudyError):  # It may be someone else's, or a later release's.
            if (entry := index.get(trial_id)) and (index is self.index or not entry.own_code):
                sound = entry.numerics >= NUMERICS and self._is_current(index, trial_id)
                return entry if sound else None
        return None

    def _read(self, folder: Folder, trial_id: str) -> Finished | None:
        with suppress(Damaged):
            if record := folder.record(trial_id):
                if folder is not self.folder:
                    record.copied_from = record.copied_from or folder.path.name
                return Finished(record, folder.weights(trial_id, record.weights_sha256))
        return None

    @cached_property
    def _by_training(self) -> dict[str | None, list[tuple[Index, str]]]:
        found = defaultdict(list)
        for index in (self.index, *self._others):
            with suppress(OSError):  # It may be someone else's study.
                for trial_id, entry in index.everything():
                    found[entry.training_id].append((index, trial_id))
        return found


def listed(flaws: list[str]) -> str:
    more = len(flaws) - MOST_NAMED
    return "; ".join(flaws[:MOST_NAMED]) + f"; and so are {more:,} more files" * (more > 0)
