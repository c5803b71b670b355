"""Measuring a stack of learners on fresh sequences with clean labels."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from data import Batch, Streams, Task
from data.meters import Curves
from data.regions import Region
from models import Learner
from study.settings import catalog
from study.settings.footprint import EVAL_CHUNK, SCORED_POSITIONS
from study.settings.trials import Trial
from study.store.formats import Measurements
from study.trial.build import testing_region, training_region
from study.trial.evaluations import identification

VALIDATION_SEQUENCES = 512


@contextmanager
def _testing(learner: Learner) -> Iterator[None]:
    was_training = learner.training
    with torch.no_grad():
        learner.eval()
        yield
        learner.train(was_training)


def pooled_nmse(task: Task, learner: Learner, batches: Iterable[Batch]) -> Tensor:
    """(stack,): the error summed over positions, over the baseline's."""
    meter = task.meter()
    with _testing(learner):
        for batch in batches:
            meter.add(task.predict(learner, batch, free_running=False).y, batch.labels, None)
    curves = meter.curves()
    return (curves["error"].sum(1) / curves["baseline"].sum(1)).nan_to_num(torch.inf, torch.inf)


def validation_nmse(
    trials: list[Trial], task: Task, learner: Learner, device: torch.device
) -> Tensor:
    """On the training distribution: the only measure that may steer training or tuning."""
    settings = trials[0].settings
    streams = Streams([trial.seed for trial in trials], "validation", device)
    length, region = settings["data.train_length"], training_region(settings)
    parts = range(0, VALIDATION_SEQUENCES, 2 * EVAL_CHUNK)
    batches = (task.sample(streams, length, 2 * EVAL_CHUNK, region) for _ in parts)
    return pooled_nmse(task, learner, batches)


def _test_batches(
    trials: list[Trial], task: Task, length: int, region: Region, device: torch.device
) -> Iterator[Batch]:
    """Each chunk has its own stream, so a longer test extends the same sequences."""
    seeds, total = [trial.seed for trial in trials], trials[0].settings["eval.sequences"]
    for start in range(0, total, EVAL_CHUNK):
        streams = Streams(seeds, f"test {start}", device)
        yield task.sample(streams, length, min(EVAL_CHUNK, total - start), region)


class _Sweep:
    """One pass over test sequences: curves, an example, and hidden states at chosen positions."""

    def __init__(self, task: Task, length: int, sequences: int) -> None:
        self.task, self.meter, self.sequences = task, task.meter(), sequences
        self.positions = np.linspace(0, length - 1, min(length, SCORED_POSITIONS)).round()
        self.states: dict[str, Tensor] = {}  # each (stack, features, positions, sequences)
        self.example: dict[str, Tensor] = {}
        self.tables: dict[str, Tensor] = {}
        self.seen = 0

    def add(
        self, batch: Batch, learner: Learner, untrained: Learner | None, free_running: bool
    ) -> None:
        output = self.task.predict(learner, batch, free_running)
        self.meter.add(output.y, batch.labels, batch.gap)
        self.example = self.example or self.task.example(batch, output.y)
        if output.rule is not None and batch.operation is not None:
            use = (output.rule.flatten(2) == 1).double() @ batch.operation.flatten(2).double().mT
            self.tables["rule_use"] = self.tables.get("rule_use", 0) + use
        if batch.hidden is not None and output.hidden is not None:
            self._keep("teacher", batch.hidden)
            self._keep("learner", output.hidden)
            if untrained is not None:
                self._keep("untrained", untrained.hidden(batch.tokens))
        self.seen += batch.tokens.shape[-1]

    def _keep(self, name: str, h: Tensor | None) -> None:
        assert h is not None
        if len(self.positions) < h.shape[2]:
            h = h[:, :, self.positions.astype(int)]
        if name not in self.states:
            self.states[name] = h.new_empty(*h.shape[:3], self.sequences)
        self.states[name][..., self.seen : self.seen + h.shape[3]] = h


def measure(
    trials: list[Trial], task: Task, learner: Learner, untrained: Learner, device: torch.device
) -> list[Measurements]:
    settings = trials[0].settings
    T, length = settings["data.train_length"], settings["eval.length"]
    fit, test = (_Sweep(task, n, settings["eval.sequences"]) for n in (T, length))
    with _testing(learner), _testing(untrained):
        for batch in _test_batches(trials, task, T, training_region(settings), device):
            fit.add(batch, learner, None, free_running=False)
        for batch in _test_batches(trials, task, length, testing_region(settings), device):
            test.add(batch, learner, untrained, free_running=True)
    fit_curves, test_curves = fit.meter.curves(), test.meter.curves()
    return [
        Measurements(
            metric=task.meter.metric,
            fit=_member(fit_curves, i),
            test=_member(test_curves, i),
            scores=(_identify(trial, fit, test, i) if test.states else {}) | _segregation(test, i),
            example=_member(test.example, i),
            tables=_member(test.tables, i),
        )
        for i, trial in enumerate(trials)
    ]


def _member(curves: Curves, index: int) -> dict[str, np.ndarray]:
    return {name: curve[index].double().cpu().numpy() for name, curve in curves.items()}


def _segregation(test: _Sweep, index: int) -> dict[str, float]:
    """The share of steps on which a rule served its commonest operation: 1 if each has only one."""
    if "rule_use" not in test.tables:
        return {}
    use = test.tables["rule_use"][index]
    steps = len(test.meter.curves()["error"][index]) * test.sequences  # An overflow picks no rule.
    return {"segregation": float(use.amax(1).sum() / steps)}


def _identify(trial: Trial, fit: _Sweep, test: _Sweep, index: int) -> dict[str, float]:
    near = {name: states[index] for name, states in fit.states.items()}
    far = {name: states[index] for name, states in test.states.items()}
    scores = {
        column: float(identification.r2_by_position(far[name], far["teacher"]).nanmean())
        for column, name in (("r2", "learner"), ("r2_untrained", "untrained"))
    }
    scores["r2_transfer"] = identification.r2_transfer(
        near["learner"], near["teacher"], far["learner"][:, -1:], far["teacher"][:, -1:]
    )
    if catalog.family(trial.settings, "learner").permutes:
        for column, name in (("mcc", "learner"), ("mcc_untrained", "untrained")):
            scores[column] = identification.matched_correlation(far[name], far["teacher"])
    return scores
