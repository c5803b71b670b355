"""What a trial without a record can go on from, instead of training from its first step."""

from collections.abc import Callable
from typing import NamedTuple

from study.reuse.finished import FinishedTrials
from study.settings import estimates
from study.settings.trials import Trial
from study.store.checkpoints import Checkpoint, Start
from study.store.formats import Damaged
from study.support.versions import code_digest


class Stage(NamedTuple):
    """How far a trial has come. Only trials at one stage are worth putting in one stack."""

    step: int = 0  # of its checkpoint
    trained: bool = False  # whether its learner comes from another trial, and needs only a test
    held: bool = False  # whether that trial has yet to end
    attempt: int = 0  # of its checkpoint

    def share(self, trial: Trial) -> float:
        """Of the trial's expected time, the part that its checkpoint has done."""
        return estimates.share_done(trial.settings, self.step, self.attempt)


class StartingPoints:
    """Finds a trial's learner partly trained in a checkpoint, or wholly trained in a record.

    Either may come from a trial that differs from it only in its test.
    """

    def __init__(self, finished_trials: FinishedTrials, warn: Callable[[str], None]) -> None:
        self.finished_trials, self.folder, self.warn = finished_trials, finished_trials.folder, warn
        # By training id, for each learner in training: the trials that wait to test it.
        self._waiting: dict[str, list[Trial]] = {}

    def claim(self, trial: Trial) -> Stage:
        """Takes in a trial that is to run. Of those that differ only in their test, the first one
        trains, and the others are `held` until it has ended.
        """
        stage = self.stage(trial)
        if stage.trained:
            return stage
        if trial.training_id in self._waiting:
            self._waiting[trial.training_id].append(trial)
            return Stage(trained=True, held=True)
        self._waiting[trial.training_id] = []
        for flaw in self.finished_trials.flaws_of_learner(trial.training_id):
            self.warn(f"{flaw}, so its learner trains again")
        return stage

    def release(self, ended: Trial) -> list[Trial]:
        """The trials that were held for this one. If it has failed, they train instead."""
        return self._waiting.pop(ended.training_id, [])

    def stage(self, trial: Trial) -> Stage:
        if checkpoint := self._checkpoint(trial):
            return Stage(checkpoint.step, attempt=checkpoint.attempt)
        return Stage(trained=self.finished_trials.has_learner(trial.training_id))

    def load(self, trial: Trial) -> Start | None:
        return self._checkpoint(trial) or self.finished_trials.learner(trial.training_id)

    def drop_spent_checkpoints(self) -> None:
        """Those of learners with a record, which a run leaves if it is killed on writing one."""
        for training_id in self.folder.checkpointed():
            # A candidate of tuning has no test, so its training id is its id.
            if self.finished_trials.has_learner(training_id) or self.finished_trials.index.whole(
                training_id
            ):
                self.folder.drop_checkpoint(training_id)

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
