"""Finding the trials of a study that have no record, and having them run."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from study.preflight.costs import Costs
from study.preflight.process import PreflightProcess
from study.results.by_trial.tables import Row, trial_row
from study.reuse.dropped import (
    at_risk,
    earlier_command,
    finished,
    leaving,
    on_leaving,
    on_outdated,
)
from study.reuse.finished import FinishedTrials, listed
from study.reuse.resume import Stage, StartingPoints
from study.running.plans import Plan, map_entries
from study.running.progress import Progress
from study.settings.estimates import Cost
from study.settings.study_file.concealment import for_storing, scrubbed
from study.settings.study_file.study import Study
from study.settings.trials import Trial, digest, tolerances
from study.store.checkpoints import Checkpoint, Start
from study.store.folder import DAMAGED, OUTDATED
from study.store.formats import Entry, Failure, Finished, Manifest, Record
from study.support import wording
from study.support.display import Display
from study.support.imports import importing
from study.support.versions import code_digest
from study.tracking.content import opening
from study.tracking.tracker import Tracker

# They are imported while the driver waits for its workers.
_FOR_THE_REPORT = (
    "study.report.figures.catalog",
    "study.report.web.page",
    "matplotlib.backends.backend_pdf",
)


@dataclass(eq=False)
class _Following:
    plan: Plan
    entries: list[Entry] = field(default_factory=list)
    awaited: int = 0  # trials


def _describe(stages: list[Stage], unplanned: int) -> str:
    """What a run is about to do. `unplanned` is about how many more trials a search will add."""
    held, resumed = sum(s.held for s in stages), sum(bool(s.step) for s in stages)
    stored = sum(stage.trained for stage in stages) - held
    if stored and unplanned:
        return (
            f"Running about {len(stages) + unplanned:,} trials, on stored learners where possible"
        )
    parts = []
    if training := len(stages) - stored - held + unplanned:
        text = f"training {'about ' * bool(unplanned)}{wording.counted(training, 'learner')}"
        text += f" ({resumed:,} from a checkpoint)" * bool(resumed)
        parts.append(text + f" for {training + held:,} trials" * bool(held))
    if stored:
        parts.append(f"testing {wording.counted(stored, 'stored learner')} again")
    return ", and ".join(parts).capitalize()


class Executor:
    """Follows a study's plans, keeps its manifest, and passes what the scheduler reports on to the
    folder, MLflow and the display. Ray starts only if some trial has no record.
    """

    def __init__(
        self,
        study: Study,
        finished_trials: FinishedTrials,
        tracker: Tracker,
        preflight: PreflightProcess,
        display: Display,
    ) -> None:
        self.study, self.tracker, self.display = study, tracker, display
        self.finished_trials, self.folder = finished_trials, finished_trials.folder
        self._earlier = earlier = self.folder.earlier_entries()
        self._listed_before = finished(self.folder, earlier)
        self._at_risk = at_risk(study, self.folder, earlier)
        self._earlier_command = earlier_command(study, earlier)
        self._flaws: list[str] = []  # that are yet to be named
        self._outdated = 0  # trials, likewise
        self._copied = Counter[str]()  # trials by the study that had them, likewise
        self._plans = list(map(_Following, self._make_plans(earlier)))
        self._ready = list(self._plans)
        self._tried: dict[str, tuple[Entry, Trial]] = {}  # by id, until they end
        self._awaiting: dict[str, list[_Following]] = {}  # by trial id
        self._untested: dict[str, Finished] = {}  # by trial id, while its test runs
        self._known: set[str] = set()
        self._over: set[str] = set()  # the trials that this run has seen end
        self._tolerances = tolerances(cell.settings for cell in study.cells)
        self._began = False
        self._attachments = for_storing(study.context.attachments)
        self._progress, self._starts = (
            Progress(display),
            StartingPoints(finished_trials, display.warn),
        )
        self._costs = Costs(study, preflight, display)
        self._due: list[Trial] = []  # that the scheduler has yet to hear of
        self._stages: list[Stage] = []  # of this run's trials, when they became due

    def _make_plans(self, earlier: list[Entry]) -> list[Plan]:
        study = self.study
        if study.search is None:
            return [iter([map_entries((cell.settings for cell in study.cells), study.seeds)])]
        from study.running.search.plans import search_plans

        return search_plans(study, self._rows, earlier)

    def execute(self, address: str | None) -> None:
        """Returns once every plan has ended."""
        if address:
            self._costs.close()  # A head tells nothing of its workers' time and memory.
        with self.folder.manifest_kept_unless(lambda: self._began), closing(self._costs):
            self._starts.drop_spent_checkpoints()
            missing = self.more()
            self._say_leaving(self._at_risk)
            self.finished_trials.save()
            if missing:
                self._run(missing, address)
            self._say_leaving(self._listed_before - self._at_risk)

    def _say_leaving(self, ids: set[str]) -> None:
        if count := len(leaving(ids, self._known, self._earlier)):
            self.display.warn(on_leaving(count, self.folder, self._earlier_command))

    def _run(self, missing: list[Trial], address: str | None) -> None:
        unplanned = max(0, self.study.size - len(self._known)) if self.study.search else 0
        self.display.announce(self._headline(unplanned))
        self._costs.close()  # Measuring a search's later candidates would stall every worker.
        with self._progress.shown(unplanned):
            from study.scheduling.runtime import connected
            from study.scheduling.tuner import run_trials

            self.tracker.warm_up()
            with connected(address), importing(*_FOR_THE_REPORT):
                run_trials(missing, self.study.resources, self)

    def _headline(self, unplanned: int) -> str:
        others = len(self._known) - len(self._stages)
        recorded = f"; the other {others} have records" if others else ""
        return _describe(self._stages, unplanned) + recorded

    def _advance(self) -> None:
        """Takes each ready plan as far as the records allow, and notes the trials that it lacks."""
        while self._ready:
            following = self._ready.pop()
            for entries in following.plan:
                following.entries += entries
                for entry in entries:
                    self._follow(entry, following)
                if following.awaited:
                    break
        self._write_manifest()
        if flaws := self._flaws:
            self.display.warn(
                f"{listed(flaws)}. What is left went to {self.folder.path / DAMAGED}, and "
                f"{wording.counted(len(flaws), 'trial')} will be replaced"
            )
        if self._outdated:
            self.display.warn(on_outdated(self._outdated, self.folder))
        for name, count in self._copied.items():
            self.display.say(
                f"Copied {wording.counted(count, 'trial')} that {name} has already run"
            )
        self._flaws, self._outdated, self._copied = [], 0, Counter()

    def _follow(self, entry: Entry, following: _Following) -> None:
        for trial, trial_id in zip(entry.trials(), entry.ids, strict=True):
            if self._is_due(trial_id, trial):
                carrying = trial.carrying(self.study.context.attachments)
                carrying = replace(carrying, other_tolerances=self._tolerances)
                self._tried[trial_id], self._awaiting[trial_id] = (entry, carrying), []
                self._admit(carrying)
            self._known.add(trial_id)
            if trial_id in self._awaiting:
                self._awaiting[trial_id].append(following)
                following.awaited += 1

    def _is_due(self, trial_id: str, trial: Trial) -> bool:
        """Cells of several tolerances share a trial, and any of them may need more examples."""
        if trial_id in self._tried:
            return False
        if trial_id not in self._known and not self._procure(trial_id):
            return True
        return trial_id not in self._over and self.finished_trials.lacks_examples(trial_id, trial)

    def _procure(self, trial_id: str) -> bool:
        """Whether the trial is whole in the folder, or could be copied there."""
        if self.finished_trials.has(trial_id):
            return True
        if flaw := self.finished_trials.flaw(trial_id):
            self._flaws.append(flaw)
            self.folder.set_aside(trial_id)
        elif self.finished_trials.is_outdated(trial_id):
            self._outdated += 1
            self.folder.set_aside(trial_id, OUTDATED)
        if other := self.finished_trials.copy(trial_id):
            self._copied[other.path.name] += 1
        return bool(other)

    def _admit(self, trial: Trial) -> None:
        stage = self._starts.claim(trial)
        if not stage.held:
            self._due.append(trial)
        self._stages.append(stage)
        cost = self._costs.of(trial.settings, trains=not stage.trained)
        self._progress.add(trial.id, cost.seconds, stage.share(trial))

    def _write_manifest(self) -> None:
        study, entries = self.study, dict[object, Entry]()
        for entry in (entry for following in self._plans for entry in following.entries):
            # Two cells' searches may arrive at one control.
            entries.setdefault(
                digest(entry.settings) if entry.role == "control" else id(entry), entry
            )
        self.folder.write_manifest(
            Manifest(
                name=study.name,
                question=scrubbed(study.question, Path()),
                axes=study.axes,
                search=study.search,
                attachments=self._attachments,
                entries=list(entries.values()),
                code=code_digest(),
                study_file=study.text,
                overrides=study.overrides,
            )
        )

    def _rows(self, entry: Entry) -> list[Row]:
        return [self._row(entry, *pair) for pair in zip(entry.seeds, entry.ids, strict=True)]

    def _row(self, entry: Entry, seed: int, trial_id: str) -> Row:
        stored = self.folder.record(trial_id) or self.folder.failure(trial_id)
        assert stored is not None
        return trial_row(entry.role, entry.settings, seed, stored)

    # What follows is the scheduler's `Listener`.

    def more(self) -> list[Trial]:
        if self._ready:
            self._advance()
        due, self._due = self._due, []
        return due

    def stage(self, trial: Trial) -> Stage:
        return self._starts.stage(trial)

    def cost(self, trial: Trial) -> Cost:
        return self._costs.of(trial.settings, trains=not self.stage(trial).trained)

    def start(self, trial: Trial) -> Start | None:
        return self._untested.get(trial.id) or self._starts.load(trial)

    def waiting(self, text: str) -> None:
        self.display.announce(text)

    def started(self, stack: list[Trial]) -> None:
        self._began = True
        for trial in stack:
            role = self._tried[trial.id][0].role
            content = opening(trial.id, trial.settings, trial.seed, role, self.tracker.axes)
            self.tracker.started(trial.id, content)
        self._progress.begin()

    def progressed(self, step: int, share: float, losses: dict[str, float]) -> None:
        for trial_id, loss in losses.items():
            self.tracker.progressed(trial_id, step, loss)
            self._progress.advance(trial_id, share)

    def saved(self, checkpoints: list[Checkpoint]) -> None:
        for checkpoint in checkpoints:
            self.folder.write_checkpoint(checkpoint)

    def trained(self, untested: list[Finished]) -> None:
        self._untested |= {finished.record.id: finished for finished in untested}

    def printed(self, stack: list[Trial], text: str) -> None:
        for trial in stack:
            self.folder.write_log(trial.id, scrubbed(text, trial.folder))

    def warn(self, text: str) -> None:
        self.display.warn(text)

    def finished(self, record: Record, weights: bytes) -> None:
        self._store(Finished(record, weights), self._tried[record.id][1].training_id)
        self._ended(record.id)

    def _store(self, learner: Finished, training_id: str) -> None:
        self.folder.write_record(*learner.checksummed())
        self.folder.drop_checkpoint(training_id)
        self.finished_trials.offer(training_id, learner.record)

    def failed(self, failure: Failure) -> None:
        if untested := self._untested.get(failure.id):
            training_id = self._tried[failure.id][1].training_id
            record = untested.record.model_copy(update={"id": training_id})
            self._store(Finished(record, untested.weights), training_id)
            cause = f"its test failed, and its weights are kept: {failure.cause}"
            failure = failure.model_copy(update={"cause": cause})
        folder = self._tried[failure.id][1].folder
        texts = {name: scrubbed(getattr(failure, name), folder) for name in ("cause", "details")}
        self.folder.write_failure(failure.model_copy(update=texts))
        self._ended(failure.id)

    def _ended(self, trial_id: str) -> None:
        entry, trial = self._tried.pop(trial_id)
        self._over.add(trial_id)
        self._untested.pop(trial_id, None)
        self._due += self._starts.release(trial)
        self.tracker.ended(self._row(entry, trial.seed, trial_id))
        self._progress.finish(trial_id)
        for following in self._awaiting.pop(trial_id):
            following.awaited -= 1
            if not following.awaited:
                self._ready.append(following)
