"""What a learner that was stored under one `train.max_steps` is worth under another.

The budget changes no step of training, and only says where it ends. So a stored learner has taken
the first steps of any trial that differs from its own in the budget.
"""

import bisect
from collections.abc import Iterable

from study.settings.trials import Trial
from study.store.formats import Finished
from study.store.starts import Checkpoint
from study.support.versions import code_digest


def furthest_start(trial: Trial, stored: Iterable[Finished]) -> Finished | Checkpoint | None:
    """Return a learner that fitted within the trial's budget, or else the furthest checkpoint."""
    budget, checkpoints = trial.settings.get("train.max_steps", 0), list[Checkpoint]()
    for learner in stored:
        if (steps := learner.record.steps_to_fit) is not None:
            if steps <= budget:
                return learner
        elif (saved := _after_last_whole_attempt(trial, learner)) and saved.step <= budget:
            checkpoints.append(saved)
    return max(checkpoints, key=lambda saved: saved.step, default=None)


def _after_last_whole_attempt(trial: Trial, learner: Finished) -> Checkpoint | None:
    """Return where a learner stood before the attempt, if any, that its budget cut short."""
    record = learner.record
    logs = [log for log in record.attempt_logs if log.ending != "cut"]
    # The weights of snapshots are not stored, and neither are those before a kept attempt.
    if trial.settings["eval.snapshots"] or record.kept_attempt >= len(logs):
        return None
    step = sum(log.steps for log in logs)
    points = bisect.bisect(record.steps, step)
    earlier = {"attempt_logs": logs, "attempts": len(logs), "measurements": None}
    curve = {"steps": record.steps[:points], "loss": record.loss[:points]}
    best = learner._replace(record=record.model_copy(update=earlier | curve))
    seconds = record.train_seconds * step / record.steps_taken
    return Checkpoint(trial.training_id, code_digest(), 0, step, seconds, b"", len(logs), best)
