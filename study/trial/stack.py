"""Running a stack of trials from start to finish: train, test, and make the records."""

import time
from collections import defaultdict
from collections.abc import Mapping

import torch

from models.user_model.adapter import BrokenRule
from study.settings.spec import EvalSpec
from study.settings.trials import Trial
from study.store.formats import Finished, Measurements
from study.store.starts import Checkpoint, Start, Unsearched
from study.support.errors import is_out_of_gpu_memory
from study.support.privacy.secrets import one_line
from study.trial.attempts import Attempt, with_fields
from study.trial.checks.trained import check_and_test, check_trained
from study.trial.evaluations.measure import measure
from study.trial.host import CPU, trial_environment
from study.trial.snapshot_tests import measure_snapshots
from study.trial.state import State
from study.trial.stored_learner import load_if_intact, mismatch_message
from study.trial.training import Member, Observer, Training
from study.trial.worst_fit.record import with_worst_fit


def run_stack(
    trials: list[Trial],
    starts: Mapping[str, Start] | None = None,
    observer: Observer | None = None,
    threads: int = 1,
    device: torch.device = CPU,
) -> list[Finished]:
    """Train and test trials of one shape together. On one thread, each ends as it would alone.

    `starts` holds, by trial id, what a trial can go on from. Only trials that stand at the same
    step train together. A trial that starts as `Unsearched` only gains its search.
    """
    assert len({trial.shape for trial in trials}) == 1
    starts, observer = starts or {}, observer or Observer()
    finished: dict[str, Finished] = {}
    by_place: dict[tuple[int, int, int] | None, list[Trial]] = defaultdict(list)
    with trial_environment(trials[0], threads, device):
        for trial in trials:
            if isinstance(start := starts.get(trial.id), Unsearched):
                finished[trial.id] = with_worst_fit(trial, start, observer, device)
                continue
            if isinstance(start, Finished) and not _lacks_snapshots(trial, start):
                if reused := _reuse_learner(trial, start, device):
                    finished[trial.id] = reused
                    continue
                observer.warn(f"{mismatch_message(start.record)}. It trains again for the new test")
            by_place[start.place if isinstance(start, Checkpoint) else None].append(trial)
        for group in by_place.values():
            checkpoints = [x for t in group if isinstance(x := starts.get(t.id), Checkpoint)]
            members, best = _train(group, checkpoints, observer, device)
            finished |= _test(group, best, observer)
            for member in (member for member in members if member.snapshots):
                finished[member.trial.id] = _with_snapshots(
                    member, finished[member.trial.id], device
                )
    return [finished[trial.id] for trial in trials]


def _lacks_snapshots(trial: Trial, source: Finished) -> bool:
    """Return whether a learner's test failed, and took the weights of its snapshots with it."""
    record = source.record
    return bool(trial.settings.get("eval.snapshots")) and not (
        record.measurements or record.diverged
    )


def _with_snapshots(member: Member, tested: Finished, device: torch.device) -> Finished:
    if not (record := tested.record).measurements:
        return tested
    began = time.perf_counter()
    snapshots = measure_snapshots(member.trial, record, member.snapshots, device)
    seconds = record.test_seconds + time.perf_counter() - began
    return with_fields(tested, snapshots=snapshots, test_seconds=seconds)


def _reuse_learner(trial: Trial, source: Finished, device: torch.device) -> Finished | None:
    """Finish a trial with the learner of one that differs from it only in its test.

    Return None where the stored weights are not the learner that their record describes.
    """
    record, began, measurements = source.record, time.perf_counter(), None
    if not record.diverged:
        if not (state := load_if_intact(trial, source, device)):
            return None
        measurements = check_and_test(state, trial)
    return with_fields(
        source,
        id=trial.id,
        settings=trial.settings,
        measurements=measurements,
        worst_fit=None,
        test_seconds=time.perf_counter() - began,
        weights_from=record.weights_from or (record.id if record.id != trial.id else None),
    )


def _train(
    trials: list[Trial], checkpoints: list[Checkpoint], observer: Observer, device: torch.device
) -> tuple[list[Member], list[Attempt]]:
    """Return the trained members, and the best attempt of each as it stands before the test."""
    try:
        training = Training(trials, checkpoints, observer, device)
        training.run()
        resumed_at = checkpoints[0].step if checkpoints else None
        return training.members, [_ready_for_test(x, resumed_at, device) for x in training.members]
    except Exception as error:
        # A checkpoint may not load, as when a GPU's comes to a CPU, or may lack something that a
        # user's model keeps. It would then fail its trial in every later run too.
        if not checkpoints or isinstance(error, BrokenRule) or is_out_of_gpu_memory(error):
            raise
        observer.warn(f"a trial failed after resuming, and starts again: {one_line(error)}")
    return _train(trials, [], observer, device)


def _ready_for_test(trained: Member, resumed_at: int | None, device: torch.device) -> Attempt:
    """Return the trial's best attempt, which has a state only if it is to be tested."""
    assert trained.best
    trial, (finished, state, member, restore_user_code) = trained.trial, trained.best
    restore_user_code()
    if trial.tuning and state and not finished.record.diverged:
        check_trained(state, trial)
    if trial.tuning or finished.record.diverged:
        state = None
    elif not (state := state or load_if_intact(trial, finished, device)):
        raise ValueError(mismatch_message(finished.record))
    finished = with_fields(finished, train_seconds=trained.seconds, resumed_at=resumed_at)
    # A checkpoint may come from a trial with another test.
    return Attempt(with_fields(finished, id=trial.id, settings=trial.settings), state, member)


def _test(trials: list[Trial], best: list[Attempt], observer: Observer) -> dict[str, Finished]:
    by_state: dict[State, dict[int, str]] = defaultdict(dict)  # the trial ids, by member
    for trial, attempt in zip(trials, best, strict=True):
        if attempt.state:
            by_state[attempt.state][attempt.member] = trial.id
    if by_state:
        observer.trained([attempt.finished for attempt in best])
    began, measured = time.perf_counter(), dict[str, Measurements]()
    for state, ids in by_state.items():
        check_trained(state, trials[0])
        measured |= zip(ids.values(), measure(state, EvalSpec.of(trials[0]), ids), strict=True)
    seconds = (time.perf_counter() - began) / len(trials)
    return {
        t.id: with_fields(attempt.finished, test_seconds=seconds, measurements=measured.get(t.id))
        for t, attempt in zip(trials, best, strict=True)
    }
