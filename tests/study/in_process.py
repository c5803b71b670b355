"""Real runs of a study, whose trials run in this process, with no preflight, MLflow or outputs."""

import math
from unittest.mock import create_autospec

import pytest

from study.outputs import update
from study.results.results import Results
from study.running import run
from study.store.folder import Folder
from study.store.formats import Failure
from study.support.display import Display
from study.trial import Observer, run_stack
from tests.helpers import SMALL

SOURCE = SMALL | {"teacher.family": "rnn", "train.steps": 70, "seeds": 1}
SOURCE |= {"data.split": "composition"}
TRACKER = create_autospec(run.Tracker)


class Killed(BaseException):
    pass


def run_in_process(study, root, run_trial, most=math.inf):
    """Runs up to `most` trials by `run_trial(trial, recorder)`, in place of Ray.

    Each patch raises if its name is gone, and a stand-in raises if it is called wrongly.
    """
    left = most

    def schedule(due, study, recorder, address, provider):
        nonlocal left
        while due:
            run_trial(due.pop(0), recorder)
            if not (left := left - 1):
                return
            due = due or recorder.take_due_trials()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "schedule", schedule)
        patch.setattr(run, "Tracker", TRACKER)
        patch.setattr(update, "update_outputs", lambda *_: None)
        patch.setattr(update, "write_tables", lambda *_, **__: None)
        patch.setattr(run, "check_study", lambda study, *_: study)
        run.run_study(study, root, None, None, None, Display())
    TRACKER.reset_mock()
    return Results(Folder(root / study.name))


def train(trial, recorder, until=math.inf, tries=math.inf):
    """Runs a trial as a worker would. The driver dies on keeping step `until`, or those `tries`."""

    class Reporter(Observer):
        checkpoint_seconds, warn, trained = 0, recorder.display.warn, recorder.trained

        def searched(self, so_far):
            recorder.searched(so_far)
            if len(so_far.record.worst_fit.tries) >= tries:
                raise Killed

        def saved(self, checkpoints):
            recorder.saved(checkpoints)
            if checkpoints[0].step >= until:
                raise Killed

    try:
        (finished,) = run_stack([trial], {trial.id: recorder.start(trial)}, Reporter())
        recorder.finished(*finished)
    except ZeroDivisionError:
        recorder.failed(Failure(id=trial.id, cause="made up"))
