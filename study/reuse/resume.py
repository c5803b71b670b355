"""The checkpoints and trained learners from which a trial without a record can go on."""

from collections.abc import Callable
from typing import NamedTuple

from study.reuse.budgets import furthest_start
from study.reuse.finished import FinishedTrials
from study.settings import estimates
from study.settings.trials import Trial
from study.store.formats import Damaged
from study.store.starts import Checkpoint, Start
from study.support.versions import code_digest


class Stage(NamedTuple):
    """A trial's progress when it starts. Only trials at one stage share a stack."""

    step: int = 0  # of its checkpoint
    trained: bool = False  # whether its learner comes from another trial, and needs only a test
    held: bool = False  # whether that trial has yet to end
    attempt: int = 0  # of its checkpoint
    # Its id, if it lacks only the search for the worst exact fit. So each search runs by itself.
    search: str = ""

    def share(self, trial: Trial) -> float:
        """Return the share of the trial's expected time that its checkpoint has done."""
        return estimates.share_done(trial.settings, self.step, self.attempt)


class StartingPoints:
    """The learners that are partly trained in a checkpoint, or wholly trained in a record.

    Either kind serves any trial that differs from its own only in the test. A record also
    serves another `train.max_steps` that has room for its steps.
    """

    def __init__(self, finished: FinishedTrials, warn: Callable[[str], None]) -> None:
        self.finished, self.folder, self.warn = finished, finished.folder, warn
        # By training id, for each learner in training: the trials that wait to test it.
        self._waiting: dict[str, list[Trial]] = {}

    def claim(self, trial: Trial) -> Stage:
        """Return the stage of a trial that is to run.

        Of trials that differ only in their test, the first trains, and the others are `held`.
        """
        stage = self.stage(trial)
        if stage.trained:
            return stage
        if trial.training_id in self._waiting:
            self._waiting[trial.training_id].append(trial)
            return Stage(trained=True, held=True)
        self._waiting[trial.training_id] = []
        for flaw in self.finished.flaws_of_learner(trial.training_id):
            self.warn(f"{flaw}, so its learner trains again")
        return stage

    def release(self, ended: Trial) -> list[Trial]:
        """Return the trials that were held for this one. If it has failed, they train instead."""
        return self._waiting.pop(ended.training_id, [])

    def stage(self, trial: Trial) -> Stage:
        if self.finished.lacks_search(trial):
            return Stage(trained=True, search=trial.id)
        start: Start | None = self._checkpoint(trial)
        if not start and self.finished.has_learner(trial.training_id):
            return Stage(trained=True)
        if isinstance(start := start or self._under_other_budget(trial), Checkpoint):
            return Stage(start.step, attempt=start.attempt)
        return Stage(trained=start is not None)

    def load(self, trial: Trial) -> Start | None:
        if unsearched := self.finished.unsearched(trial):
            return unsearched
        own = self._checkpoint(trial) or self.finished.learner(trial.training_id)
        return own or self._under_other_budget(trial)

    def _under_other_budget(self, trial: Trial) -> Start | None:
        return furthest_start(trial, self.finished.under_any_budget(trial))

    def _checkpoint(self, trial: Trial) -> Checkpoint | None:
        try:
            checkpoint = self.folder.checkpoint(trial.training_id)
            if checkpoint is None or checkpoint.code == code_digest():
                return checkpoint
            flaw = "was saved by another version of the code"
        except Damaged:
            flaw = "is damaged"
        path = self.folder.checkpoint_path(trial.training_id)
        self.warn(f"{path} {flaw}, so its trial starts again")
        return None
