"""A stack of trials from start to finish: train, test, and make the records."""

import time
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import safetensors.torch
import torch

from study.settings.spec import EvalSpec
from study.settings.trials import Trial
from study.store.checkpoints import Checkpoint, Start
from study.store.formats import Finished, Record
from study.support.secrets import one_line
from study.support.versions import versions
from study.trial import host
from study.trial.evaluations.measure import measure
from study.trial.evaluations.validation import train_nmse, validation_nmse
from study.trial.observer import Observer
from study.trial.stored import adopt, unlike_record
from study.trial.training import Training

CURVE_POINTS = 50  # of the stored training curve


def run_stack(
    trials: list[Trial],
    starts: Mapping[str, Start] | None = None,
    observer: Observer | None = None,
    threads: int = 1,
    device: torch.device | None = None,
) -> list[Finished]:
    """Trains trials of one shape together. Each ends as it would alone, to rounding.

    `starts` holds, by trial id, what a trial can go on from. Only trials that stand at the same
    step train together.
    """
    assert len({trial.shape for trial in trials}) == 1
    starts, observer, device = starts or {}, observer or Observer(), device or host.pick_device()
    finished: list[Finished] = []
    by_step: dict[tuple[int, int] | None, list[Trial]] = defaultdict(list)
    checkpoints = {i: start for i, start in starts.items() if isinstance(start, Checkpoint)}
    with host.tuned_process(threads):
        for trial in trials:
            if isinstance(start := starts.get(trial.id), Finished):
                if adopted := adopt(trial, start, device):
                    finished.append(adopted)
                    continue
                observer.warn(f"{unlike_record(start.record)}. It trains again for the new test")
            saved = checkpoints.get(trial.id)
            by_step[(saved.phase, saved.step) if saved else None].append(trial)
        for step, group in by_step.items():
            theirs = [checkpoints[trial.id] for trial in group] if step else []
            finished += _finished(group, theirs, observer, device)
    by_id = {result.record.id: result for result in finished}
    return [by_id[trial.id] for trial in trials]


def _finished(
    trials: list[Trial], checkpoints: list[Checkpoint], observer: Observer, device: torch.device
) -> list[Finished]:
    try:
        training = Training(trials, checkpoints, observer, device)
        training.run()
        return _tested(trials, training)
    except Exception as error:
        # A checkpoint may not load, as when a GPU's comes to a CPU, or may lack something that a
        # user's model keeps. It would then fail its trial in every later run too.
        if not checkpoints:
            raise
        observer.warn(f"a trial failed after resuming, and starts again: {one_line(error)}")
    return _finished(trials, [], observer, device)


def _tested(trials: list[Trial], training: Training) -> list[Finished]:
    state, train_seconds, began = training.state, training.seconds, time.perf_counter()
    validation, on_own_set = validation_nmse(state), train_nmse(state)
    measurements = [] if state.spec.tuning else measure(state, EvalSpec.of(trials[0]))
    test_seconds = (time.perf_counter() - began) / len(trials)

    history, finished = state.history, []
    losses, rungs = history.by_member(history.losses).numpy(), history.by_member(history.rungs)
    spans = np.array_split(np.arange(losses.shape[1]), min(CURVE_POINTS, losses.shape[1]))
    for i, trial in enumerate(trials):
        stored = state.member_weights(i)
        weights = [stored[f"learner.{name}"] for name, _ in state.learner.named_parameters()]
        finite = np.isfinite(losses[i]).all() and all(x.isfinite().all() for x in weights)
        record = Record(
            id=trial.id,
            seed=trial.seed,
            settings=trial.settings,
            versions=versions(),
            host=host.describe(state.device),
            parameters=sum(x.numel() for x in weights),
            teacher_parameters=state.task.teacher_parameters,
            diverged=not finite,
            train_seconds=train_seconds[i],
            test_seconds=test_seconds,
            steps=[history.steps[span[-1]] for span in spans],
            loss=np.array([losses[i, span].mean() for span in spans]),
            validation_nmse=float(validation[i]),
            train_nmse=None if on_own_set is None else float(on_own_set[i]),
            rungs=rungs[i].tolist(),
            pruned_at=history.pruned_at,
            measurements=measurements[i] if finite and measurements else None,
            resumed_at=training.checkpoints[i].step if training.checkpoints else None,
        )
        finished.append(Finished(record, safetensors.torch.save(stored)))
    return finished
