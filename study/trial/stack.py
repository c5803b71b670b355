"""A stack of trials from start to finish: build, train, measure, record."""

import time
from typing import NamedTuple

import numpy as np
import pytorch_lightning as pl
import safetensors.torch
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment

from data import Streams, Task
from data.feeds import FiniteFeed
from data.streams import generator
from models import Learner, member_state, stack
from models.layers import Linear
from study.settings.trials import Trial
from study.store.formats import Measurements, Record
from study.support.versions import versions
from study.trial import host
from study.trial.build import build_learner, build_task, weight_grid
from study.trial.evaluations.measure import measure, pooled_nmse, validation_nmse
from study.trial.own_code import seeded
from study.trial.phases.callbacks import KeepBest, PinToGrid, Progress, Reporter, Rungs
from study.trial.phases.descent import Training

CURVE_POINTS = 50  # of the stored training curve


class Finished(NamedTuple):
    record: Record
    weights: bytes  # safetensors, with names under "learner." and "task."


def run_stack(
    trials: list[Trial],
    progress: Progress | None = None,
    threads: int = 1,
    device: torch.device | None = None,
) -> list[Finished]:
    """Trains trials of one shape together. Each ends as it would alone, to rounding."""
    assert len({trial.shape for trial in trials}) == 1
    device = device or host.pick_device()
    with host.tuned_process(threads):
        started = time.perf_counter()
        tasks = [build_task(trial) for trial in trials]
        members = [build_learner(trial, task) for trial, task in zip(trials, tasks, strict=True)]
        task, learner = stack(tasks), stack(members)
        module = Training(trials, task, learner, _probe(trials, tasks[0], members[0]))
        tuning, rungs = trials[0].tuning, Rungs(trials[0].cutoffs)
        with seeded(trials[0].seed, "dropout", device):
            _fit(module, [Reporter(progress), *[rungs] * tuning], device)
        losses = torch.stack(module.losses, 1).cpu().double().numpy()
        trained = time.perf_counter()

        validation = validation_nmse(trials, task, learner, device).tolist()
        on_own_set = [None] * len(trials)
        if isinstance(module.feed, FiniteFeed):
            on_own_set = pooled_nmse(task, learner, module.feed.parts()).tolist()
        measurements = [] if tuning else _test(trials, tasks, members, learner, device)
        tested = time.perf_counter()

    finished = []
    spans = np.array_split(np.arange(losses.shape[1]), min(CURVE_POINTS, losses.shape[1]))
    steps = np.cumsum(module.rounds())
    for i, trial in enumerate(trials):
        state = {
            f"{name}.{key}": tensor
            for name, part in (("learner", learner), ("task", task))
            for key, tensor in member_state(part, i, len(trials)).items()
        }
        weights = [state[f"learner.{name}"] for name, _ in learner.named_parameters()]
        finite = np.isfinite(losses[i]).all() and all(x.isfinite().all() for x in weights)
        record = Record(
            id=trial.id,
            seed=trial.seed,
            settings=trial.settings,
            versions=versions(),
            host=host.describe(device),
            parameters=sum(p.numel() for p in members[i].parameters()),
            teacher_parameters=tasks[i].teacher_parameters,
            diverged=not finite,
            train_seconds=(trained - started) / len(trials),
            test_seconds=(tested - trained) / len(trials),
            steps=[int(steps[span[-1]]) for span in spans],
            loss=np.array([losses[i, span].mean() for span in spans]),
            validation_nmse=validation[i],
            train_nmse=on_own_set[i],
            rungs=[errors[i] for errors in rungs.errors],
            pruned_at=rungs.pruned_at,
            measurements=measurements[i] if finite and not tuning else None,
        )
        finished.append(Finished(record, safetensors.torch.save(state)))
    return finished


def _test(
    trials: list[Trial],
    tasks: list[Task],
    members: list[Learner],
    learner: Learner,
    device: torch.device,
) -> list[Measurements]:
    """`members` are untrained. A CPU tests one at a time: long sequences give it enough to do, and
    a whole stack's states would take hundreds of megabytes.
    """
    count, measurements = len(trials), []
    size = 1 if device.type == "cpu" else count
    for part in (slice(start, start + size) for start in range(0, count, size)):
        trained = [stack([member]) for member in members[part]]
        for i, member in enumerate(trained, part.start):
            member.load_state_dict(member_state(learner, i, count))
        after, before = stack(trained).to(device), stack(members[part]).to(device)
        measurements += measure(trials[part], stack(tasks[part]).to(device), after, before, device)
    return measurements


def _probe(trials: list[Trial], task: Task, learner: Learner) -> Linear | None:
    if not trials[0].settings.get("train.hidden_weight"):
        return None
    batch = task.sample(Streams([0], "sizes"), 1, 1)
    theirs, ours = batch.hidden, learner.hidden(batch.tokens)
    assert theirs is not None and ours is not None
    if theirs.shape == ours.shape:
        return None
    probes = [Linear(ours.shape[1], theirs.shape[1]) for _ in trials]
    with torch.no_grad():
        for trial, probe in zip(trials, probes, strict=True):
            probe.draw(generator(trial.seed, "state probe"), ours.shape[1] ** -0.5, 1.0)
    return stack(probes)


def _fit(module: Training, callbacks: list[pl.Callback], device: torch.device) -> None:
    if grid := weight_grid(module.settings, "learner"):
        callbacks.append(PinToGrid(grid))
    if module.settings["train.keep_best"]:
        callbacks.append(KeepBest(after=PinToGrid.END if grid else 0.0))
    trainer = pl.Trainer(
        accelerator=device.type,
        devices=1,
        max_epochs=1,
        callbacks=callbacks,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        plugins=[LightningEnvironment()],  # or SLURM's variables would make it plan a cluster job
    )
    trainer.fit(module, iter(module.rounds()))
    module.to(device)  # Lightning leaves it on the CPU


def retest(trial: Trial, weights: bytes) -> Measurements:
    """Measures a stored learner against its stored teacher, as `trial.settings` now ask."""
    device = host.pick_device()
    with host.tuned_process(threads=1):
        task = build_task(trial)
        untrained = build_learner(trial, task)
        parts = torch.nn.ModuleDict({"learner": stack([untrained]), "task": task})
        parts.load_state_dict(safetensors.torch.load(weights))
        learner = parts.to(device)["learner"]
        assert isinstance(learner, Learner)
        return measure([trial], task, learner, untrained.to(device), device)[0]
