"""The finished trials that a run can draw on: its folder's, and those of the studies beside it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from study.results.by_trial.columns import Row
from study.results.index import Index, IndexEntry
from study.settings.catalog import task
from study.settings.dotted import Settings
from study.settings.trials import Trial
from study.store.folder import DAMAGED, OUTDATED, Folder, studies_in
from study.store.formats import NUMERICS, Damaged, Finished
from study.store.migrate import lacks_checksum
from study.store.starts import Unsearched
from study.support.display import Display
from study.support.errors import StudyError
from study.support.wording import counted

# Tells whether today's code computes the stored trial with that id in that index.
PassesCheck = Callable[[Index, str, IndexEntry], bool]
MOST_NAMED = 5  # damaged files, in one warning


class FinishedTrials:
    """The records of a study's folder and of the studies beside it.

    No learner is taken from a record that predates a correction, has unsound weights, or fails
    `check`. Without `check`, a record serves whatever code has computed it.
    """

    def __init__(
        self, folder: Folder, check: PassesCheck | None = None, anew: bool = False
    ) -> None:
        self.folder, self.index, self._check = folder, Index(folder, anew), check
        self._stored: dict[str, str] = {}  # by training id, the records of this run
        self._flaws: list[str] = []  # of the records that were moved aside as damaged
        self._outdated = 0  # how many were moved aside as outdated
        self._copied = Counter[str]()  # trials, by the study that had them

    @cached_property
    def _others(self) -> list[Index]:
        own = self.folder.path.resolve()
        return [Index(x) for x in studies_in(self.folder.path.parent) if x.path.resolve() != own]

    def has(self, trial_id: str) -> bool:
        return self._is_current(self.index, trial_id)

    def is_outdated(self, trial_id: str) -> bool:
        """Return whether the trial is whole, but today's code would compute it otherwise."""
        return not self.has(trial_id) and bool(self.index.get_if_sound(trial_id))

    def lacks_examples(self, trial_id: str, trial: Trial) -> bool:
        """Return whether a trial that the folder has must draw more examples for its verdict."""
        if task(trial.settings).least_squares or "data.file" in trial.settings:
            return False
        return self._row(trial_id, trial.settings, trial.seed).get("decided") is False

    def lacks_search(self, trial: Trial) -> bool:
        """Return whether the folder has the trial, but not the search for its worst exact fit."""
        if not (trial.settings["eval.worst_fit"] and self.has(trial.id)):
            return False
        return self._row(trial.id, _most_lenient(trial), trial.seed).get("searched") is False

    def unsearched(self, trial: Trial) -> Unsearched | None:
        if not (self.lacks_search(trial) and (found := self._read(self.folder, trial.id))):
            return None
        verdict = self._row(trial.id, _most_lenient(trial), trial.seed)["verdict"]
        return Unsearched(found, verdict == "generalizes")

    def _row(self, trial_id: str, settings: Settings, seed: int) -> Row:
        entry = self.index.get(trial_id)
        return (entry and self.index.row(trial_id, entry, settings, seed)) or {}

    def _is_current(self, index: Index, trial_id: str) -> bool:
        if not (entry := index.get_if_sound(trial_id)):
            return False
        return not self._check or self._check(index, trial_id, entry)

    def flaw(self, trial_id: str) -> str | None:
        """Return a sentence on the trial's damaged or missing file, if it has one."""
        record = self.folder.record_path(trial_id)
        if not record.exists() or self.index.get_if_sound(trial_id):
            return None
        weights = self.folder.weights_path(trial_id)
        blamed = weights if self.index.get(trial_id) else record
        return f"{blamed} is {'damaged' if blamed.exists() else 'missing'}"

    def elsewhere(self, trial_id: str) -> Folder | None:
        """Return another study that has run this very trial, if there is one.

        Weights without a checksum count only as a `learner`, which a worker checks by its errors.
        """
        for index in self._others:
            entry = self._usable_entry(index, trial_id)
            if entry and not lacks_checksum(entry.weights_sha256):
                return index.folder
        return None

    def obtain(self, trial_id: str) -> bool:
        """Return whether the folder has the trial, after copying it from another study if need be.

        A damaged or outdated record is moved aside. Copying lets each folder stand alone.
        """
        if self.has(trial_id):
            return True
        if flaw := self.flaw(trial_id):
            self._flaws.append(flaw)
            self.folder.set_aside(trial_id)
        elif self.is_outdated(trial_id):
            self._outdated += 1
            self.folder.set_aside(trial_id, OUTDATED)
        if (other := self.elsewhere(trial_id)) and (found := self._read(other, trial_id)):
            self.folder.write_record(*found)
            self._copied[other.path.name] += 1
            return True
        return False

    def report_changes(self, display: Display) -> None:
        """Say what `obtain` has moved aside or copied since the last call."""
        if self._flaws:
            display.warn(
                f"{describe_damage(self._flaws)}. What is left went to {self.folder.path / DAMAGED}"
                f", and {counted(len(self._flaws), 'trial')} will be replaced"
            )
        if self._outdated:
            display.warn(outdated_warning(self._outdated, self.folder))
        for name, count in self._copied.items():
            display.say(f"Copied {counted(count, 'trial')} that {name} has already run")
        self._flaws, self._outdated, self._copied = [], 0, Counter()

    def store(self, learner: Finished, training_id: str) -> None:
        """Write a learner's record in place of its checkpoint, and let other trials take it."""
        self.folder.write_record(*learner.with_checksum())
        self.folder.drop_checkpoint(training_id)
        self._stored[training_id] = learner.record.id

    def drop_spent_checkpoints(self) -> None:
        """Delete the checkpoints that a killed run has left beside their learners' records."""
        for training_id in self.folder.checkpointed_ids():
            # A candidate of tuning has no test, so its training id is its id.
            if self.has_learner(training_id) or self.index.get_if_sound(training_id):
                self.folder.drop_checkpoint(training_id)

    def has_learner(self, training_id: str) -> bool:
        return any(self._sources(training_id))

    def flaws_of_learner(self, training_id: str) -> list[str]:
        """Return the flaws of the folder's records that should have held this learner."""
        own = (i for index, i in self._by_training.get(training_id, ()) if index is self.index)
        return [flaw for i in own if (flaw := self.flaw(i))]

    def learner(self, training_id: str) -> Finished | None:
        found = (self._read(folder, trial_id) for folder, trial_id in self._sources(training_id))
        return next(filter(None, found), None)

    def under_any_budget(self, trial: Trial) -> Iterator[Finished]:
        """Yield the stored learners whose training differs at most in `train.max_steps`."""
        for index, trial_id in self._by_training.get(trial.any_budget_id or "", ()):
            if self._usable_entry(index, trial_id) and (
                found := self._read(index.folder, trial_id)
            ):
                yield found

    def save(self) -> None:
        """Save every index, or each run would read all the other studies' records."""
        for index in (self.index, *self._others):
            index.save()

    def _sources(self, training_id: str) -> Iterator[tuple[Folder, str]]:
        if training_id in self._stored:
            yield self.folder, self._stored[training_id]
        for index, trial_id in self._by_training.get(training_id, ()):
            if self._usable_entry(index, trial_id):
                yield index.folder, trial_id

    def _usable_entry(self, index: Index, trial_id: str) -> IndexEntry | None:
        """Return the record's entry in the index, if the record can serve this study.

        Trials of the user's code stay within their study, as no id covers all that the code sees.
        """
        with suppress(OSError, StudyError):  # It may be someone else's, or a later release's.
            if (entry := index.get(trial_id)) and (index is self.index or not entry.user_code):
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
        """Return the records under their training ids, and also under their `any_budget_id`."""
        found = defaultdict(list)
        for index in (self.index, *self._others):
            with suppress(OSError):  # It may be someone else's study.
                for trial_id, entry in index.all_entries():
                    for key in {entry.training_id, entry.any_budget_id} - {None}:
                        found[key].append((index, trial_id))
        return found


def _most_lenient(trial: Trial) -> Settings:
    """Return the trial's settings with the largest tolerance by which its study judges it."""
    tolerances = (trial.settings["eval.tolerance"], *trial.other_tolerances)
    return trial.settings | {"eval.tolerance": max(tolerances)}


def describe_damage(flaws: list[str]) -> str:
    text, more = "; ".join(flaws[:MOST_NAMED]), len(flaws) - MOST_NAMED
    return f"{text}; and so are {more:,} more files" if more > 0 else text


def outdated_warning(count: int, folder: Folder) -> str:
    return (
        f"today's code computes other numbers than those of {counted(count, 'stored trial')}. A "
        f"run trains such trials again, and keeps the old records in {folder.path / OUTDATED}"
    )
