"""A stack of trials from start to finish: train, test, and make the records."""

import time
from collections import defaultdict
from collections.abc import Mapping

import torch

from models.adapter import BrokenRule
from study.settings.spec import EvalSpec
from study.settings.trials import Trial
from study.store.checkpoints import Checkpoint, Start
from study.store.formats import Finished, Measurements
from study.support.secrets import one_line
from study.trial import host
from study.trial.attempts import Attempt
from study.trial.checks.trained import check_trained
from study.trial.devices import CPU
from study.trial.evaluations.measure import measure
from study.trial.observer import Observer
from study.trial.retesting import adopt, reproducing, unlike_record
from study.trial.state import State
from study.trial.training import Training
from study.trial.user_code.loading import user_environment


def run_stack(
    trials: list[Trial],
    starts: Mapping[str, Start] | None = None,
    observer: Observer | None = None,
    threads: int = 1,
    device: torch.device = CPU,
) -> list[Finished]:
    """Trains trials of one shape together. On one thread, each ends exactly as it would alone.

    `starts` holds, by trial id, what a trial can go on from. Only trials that stand at the same
    step train together.
    """
    assert len({trial.shape for trial in trials}) == 1
    starts, observer = starts or {}, observer or Observer()
    finished: list[Finished] = []
    by_step: dict[tuple[int, int, int] | None, list[Trial]] = defaultdict(list)
    checkpoints = {i: start for i, start in starts.items() if isinstance(start, Checkpoint)}
    with host.tuned_process(threads), user_environment(trials[0]):
        for trial in trials:
            if isinstance(start := starts.get(trial.id), Finished):
                if adopted := adopt(trial, start, device):
                    finished.append(adopted)
                    continue
                observer.warn(f"{unlike_record(start.record)}. It trains again for the new test")
            saved = checkpoints.get(trial.id)
            by_step[saved.place if saved else None].append(trial)
        for step, group in by_step.items():
            theirs = [checkpoints[trial.id] for trial in group] if step else []
            finished += _tested(group, _trained(group, theirs, observer, device), observer)
    by_id = {result.record.id: result for result in finished}
    return [by_id[trial.id] for trial in trials]


def _trained(
    trials: list[Trial], checkpoints: list[Checkpoint], observer: Observer, device: torch.device
) -> list[Attempt]:
    """Each trial's best attempt, with its record as it stands before the test."""
    try:
        training = Training(trials, checkpoints, observer, device)
        training.run()
        resumed_at = checkpoints[0].step if checkpoints else None
        return [_best(trial, training, resumed_at) for trial in trials]
    except Exception as error:
        # A checkpoint may not load, as when a GPU's comes to a CPU, or may lack something that a
        # user's model keeps. It would then fail its trial in every later run too.
        if not checkpoints or isinstance(error, BrokenRule):
            raise
        observer.warn(f"a trial failed after resuming, and starts again: {one_line(error)}")
    return _trained(trials, [], observer, device)


def _best(trial: Trial, training: Training, resumed_at: int | None) -> Attempt:
    """It has a state if it is to be tested."""
    (record, weights), state, member, bring_code_back = training.best[trial.id]
    bring_code_back()
    if trial.tuning and state and not record.diverged:
        check_trained(state, trial)
    if trial.tuning or record.diverged:
        state = None
    elif not (state := state or reproducing(trial, Finished(record, weights), training.device)):
        raise ValueError(unlike_record(record))
    changes = {
        "id": trial.id,  # A checkpoint may come from a trial with another test.
        "settings": trial.settings,
        "train_seconds": training.seconds[trial.id],
        "resumed_at": resumed_at,
        "attempts": training.attempts[trial.id],
    }
    return Attempt(Finished(record.model_copy(update=changes), weights), state, member)


def _tested(trials: list[Trial], best: list[Attempt], observer: Observer) -> list[Finished]:
    by_state: dict[State, dict[int, str]] = defaultdict(dict)  # the trial ids, by member
    for (record, _), state, member, _ in best:
        if state:
            by_state[state][member] = record.id
    if by_state:
        observer.trained([attempt.finished for attempt in best])
    began, measured = time.perf_counter(), dict[str, Measurements]()
    for state, ids in by_state.items():
        check_trained(state, trials[0])
        measured |= zip(ids.values(), measure(state, EvalSpec.of(trials[0]), ids), strict=True)
    seconds = {"test_seconds": (time.perf_counter() - began) / len(trials)}
    return [
        Finished(r.model_copy(update=seconds | {"measurements": measured.get(r.id)}), weights)
        for (r, weights), *_ in best
    ]
