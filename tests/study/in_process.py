"""The real executor and folder, with trials that run in this process."""

import math

from study.running.executor import Executor
from study.store.formats import Failure
from study.trial import Observer, run_stack
from tests.helpers import SMALL

SOURCE = SMALL | {"teacher.family": "rnn", "train.steps": 70, "seeds": 1}
SOURCE |= {"data.split": "composition"}


class Killed(BaseException):
    pass


class InProcess(Executor):
    """Stands in for the scheduler. With `until`, the driver dies on keeping that step."""

    until = math.inf

    def _run(self, missing, address):
        executor = self

        class Reporter(Observer):
            checkpoint_seconds, warn, trained = 0, self.warn, self.trained

            def saved(self, checkpoints):
                executor.saved(checkpoints)
                if checkpoints[0].step >= executor.until:
                    raise Killed

        self.display.announce(self._headline(0))
        while missing:
            for trial in missing:
                try:
                    (finished,) = run_stack([trial], {trial.id: self.start(trial)}, Reporter())
                    self.finished(*finished)
                except ZeroDivisionError:
                    self.failed(Failure(id=trial.id, cause="made up"))
            missing = self.more()
