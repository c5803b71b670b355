"""Passing what the scheduler reports on to the study's folder, to MLflow and to the terminal."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from study.preflight.costs import Costs
from study.reuse.resume import Stage, StartingPoints
from study.running.planner import Planner
from study.running.progress import Progress
from study.settings.estimates import Cost, search_cost, unused_share
from study.settings.study_file.concealment import without_private_text
from study.settings.trials import Trial
from study.store.formats import Failure, Finished, Record
from study.store.starts import Checkpoint, Start
from study.support import machine
from study.support.wording import counted
from study.tracking.tracker import Tracker


class Recorder:
    """The driver's side of a run, which hands trials to the scheduler and stores what comes back.

    `Listener`, in scheduling/stack_queue.py, describes the methods.
    """

    def __init__(self, planner: Planner, costs: Costs, tracker: Tracker) -> None:
        self.planner, self.costs, self.tracker = planner, costs, tracker
        self.folder, self.display = planner.finished.folder, planner.display
        self.starting_points = StartingPoints(planner.finished, self.display.warn)
        self.user_code = planner.study.has_user_code
        self.began = False  # whether any trial has started
        # It is called once, when fewer trials are left than this machine has cores.
        self.near_end: Callable[[], object] | None = None
        self._cores = machine.cores()
        self._progress = Progress(self.display)
        self._stages: list[Stage] = []  # of this run's trials, when they became due
        self._released: list[Trial] = []  # that waited for another's learner, or for their test
        self._searching: set[str] = set()  # the ids of the trials that lack only their search
        self._untested: dict[str, Finished] = {}  # by trial id, while its test runs

    def showing_progress(self) -> AbstractContextManager[object]:
        """Say what the run is about to do, and return the context of its progress bar."""
        study, planned = self.planner.study, len(self.planner.planned)
        unplanned = max(0, study.size - planned) if study.search else 0
        text = _describe_work(self._stages, unplanned)
        if others := planned - len(self._stages):
            text += f"; the other {others} have records"
        self.display.announce(text)
        return self._progress.shown(unplanned)

    def take_due_trials(self) -> list[Trial]:
        due, self._released = self._released, []
        for trial in self.planner.advance():
            stage = self.starting_points.claim(trial)
            if not stage.held:
                due.append(trial)
            self._stages.append(stage)
            self._progress.expect_search(trial.id, search_cost(trial.settings).seconds)
            if stage.search:
                self._queue_search(trial)
            else:
                cost = self.costs.of(trial.settings, trains=not stage.trained)
                self._progress.add(trial.id, cost.seconds, stage.share(trial), cost.spared_seconds)
        return due

    def _queue_search(self, trial: Trial) -> None:
        self._searching.add(trial.id)
        self._progress.queue_search()

    def stage(self, trial: Trial) -> Stage:
        return self.starting_points.stage(trial)

    def cost(self, trial: Trial) -> Cost:
        if trial.id in self._searching:
            return search_cost(trial.settings)
        return self.costs.of(trial.settings, trains=not self.stage(trial).trained)

    def start(self, trial: Trial) -> Start | None:
        return self._untested.get(trial.id) or self.starting_points.load(trial)

    def started(self, stack: list[Trial]) -> None:
        self.began = True
        for trial in (trial for trial in stack if trial.id not in self._searching):
            self.tracker.started(trial, self.planner.pending[trial.id].entry.role)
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

    def searched(self, so_far: Finished) -> None:
        self.folder.write_record(*so_far, draft=True)

    def printed(self, stack: list[Trial], text: str) -> None:
        for trial in (trial for trial in stack if trial.id not in self._searching):
            self.folder.write_log(trial.id, without_private_text(text, trial.folder))

    def finished(self, record: Record, weights: bytes) -> None:
        trial = self.planner.pending[record.id].trial
        self.planner.finished.store(Finished(record, weights), trial.training_id)
        if trial.id in self._searching or not self.planner.finished.lacks_search(trial):
            return self._end(trial, unused_share(trial.settings, record.steps_taken))
        self._end_test(trial)
        self._queue_search(trial)
        self._released.append(trial)

    def failed(self, failure: Failure) -> None:
        trial, cause = self.planner.pending[failure.id].trial, failure.cause
        if trial.id in self._searching:  # Its record stands, and the next run searches again.
            self.display.warn(f"the search for the worst exact fit of {trial.id} failed: {cause}")
            return self._end(trial)
        if untested := self._untested.get(trial.id):
            record = untested.record.model_copy(update={"id": trial.training_id})
            self.planner.finished.store(Finished(record, untested.weights), trial.training_id)
            cause = f"its test failed, and its weights are kept: {cause}"
        cause = without_private_text(cause, trial.folder)
        details = without_private_text(failure.details, trial.folder)
        self.folder.write_failure(Failure(id=trial.id, cause=cause, details=details))
        self._end(trial)

    def _end_test(self, trial: Trial, unused: float = 0.0) -> None:
        self._untested.pop(trial.id, None)
        self._released += self.starting_points.release(trial)
        self._progress.finish(trial.id, unused)

    def _end(self, trial: Trial, unused: float = 1.0) -> None:
        """End a trial. If a fit can spare it time, `unused` is the share that was spared."""
        if trial.id not in self._searching:
            self._end_test(trial, unused)
        self._progress.end_search(trial.id, ran=trial.id in self._searching)
        self.tracker.ended(self.planner.end(trial.id))
        if self.near_end and len(self.planner.pending) < self._cores:
            self.near_end()
            self.near_end = None


def _describe_work(stages: list[Stage], unplanned: int) -> str:
    """Say what trials at these stages will do, with about `unplanned` more from a search."""
    held, resumed = sum(s.held for s in stages), sum(bool(s.step) for s in stages)
    searches = sum(bool(stage.search) for stage in stages)
    stored = sum(stage.trained for stage in stages) - held - searches
    total = len(stages) + unplanned
    if (stored or searches) and unplanned:
        return f"Running about {total:,} trials, on stored learners where possible"
    parts = []
    if training := total - stored - held - searches:
        text = f"training {'about ' if unplanned else ''}{counted(training, 'learner')}"
        text += f" ({resumed:,} from a checkpoint)" if resumed else ""
        text += f" for {training + held:,} trials" if held else ""
        parts.append(text)
    if stored:
        parts.append(f"testing {counted(stored, 'stored learner')} again")
    if searches:
        parts.append(f"searching {counted(searches, 'stored learner')} for the worst exact fit")
    return ", and ".join(parts).capitalize()
