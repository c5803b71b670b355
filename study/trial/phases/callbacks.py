"""What happens between rounds of training. None of it sees the test distribution."""

import time
from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from models.weight_grid import WeightGrid
from study.settings.trials import RUNGS
from study.trial.evaluations.measure import validation_nmse
from study.trial.phases.descent import Training

Progress = Callable[[int, list[float]], None]  # steps done, and each member's latest loss

REPORT_SECONDS = 3.0
CHECKPOINTS = 20


class BetweenRounds(pl.Callback):
    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, *_: Any) -> None:
        self.after_round(trainer, module, module.steps_done / module.settings["train.steps"])

    def after_round(self, trainer: pl.Trainer, module: Training, done: float) -> None:
        """`done` is the share of the steps that have been taken."""
        raise NotImplementedError


class Reporter(BetweenRounds):
    """Reports every few seconds, and stops a stack in which every learner has diverged."""

    def __init__(self, progress: Progress | None) -> None:
        self.progress, self.last = progress, time.monotonic()

    def after_round(self, trainer: pl.Trainer, module: Training, done: float) -> None:
        if time.monotonic() - self.last < REPORT_SECONDS:
            return
        self.last = time.monotonic()
        if self.progress:
            self.progress(module.steps_done, module.losses[-1].tolist())
        trainer.should_stop |= not module.losses[-1].isfinite().any()


class Rungs(BetweenRounds):
    """Validates tuning candidates at each rung, and stops one that misses its cutoff."""

    def __init__(self, cutoffs: list[float]) -> None:
        self.cutoffs = cutoffs
        self.errors: list[list[float]] = []  # by rung and member
        self.pruned_at: int | None = None

    def after_round(self, trainer: pl.Trainer, module: Training, done: float) -> None:
        rung = len(self.errors)
        if rung == len(RUNGS) or not RUNGS[rung] <= done < 1:
            return
        errors = validation_nmse(module.trials, module.task, module.learner, module.device).tolist()
        self.errors.append(errors)
        if rung < len(self.cutoffs) and min(errors) > self.cutoffs[rung]:
            trainer.should_stop, self.pruned_at = True, module.steps_done


class KeepBest(BetweenRounds):
    """Ends each learner on its checkpoint of lowest validation error."""

    def __init__(self, after: float) -> None:
        self.after = after  # the share of training before which no checkpoint counts
        self.checked = 0
        self.best: dict[str, Tensor] = {}

    def after_round(self, trainer: pl.Trainer, module: Training, done: float) -> None:
        if done < self.after or int(done * CHECKPOINTS) == self.checked:
            return
        self.checked = int(done * CHECKPOINTS)
        error = validation_nmse(module.trials, module.task, module.learner, module.device)
        state = module.learner.state_dict()
        if not self.best:
            self.lowest, self.best = error, {name: x.clone() for name, x in state.items()}
        for name, x in state.items():
            by_member = (error < self.lowest).view([-1, *[1] * (x.ndim - 1)][: x.ndim])
            self.best[name] = torch.where(by_member, x, self.best[name])
        self.lowest = self.lowest.minimum(error)

    def on_train_end(self, trainer: pl.Trainer, module: Any) -> None:
        if self.best:
            module.learner.load_state_dict(self.best)


class PinToGrid(BetweenRounds):
    """Moves a learner into a finite class: pins its weights to the grid a few at a time, the
    nearest first, so that the free ones can make up for each rounding.
    """

    START, END = 0.4, 0.9  # shares of training

    def __init__(self, grid: WeightGrid) -> None:
        self.grid = grid

    def on_train_start(self, trainer: pl.Trainer, module: Any) -> None:
        size = len(module.trials)
        # Views of the weights, a row for each member; and where they are pinned, NaN if free.
        self.weights = [p.data.view(size, -1) for p in module.learner.parameters()]
        self.pins = [torch.full_like(w, torch.nan) for w in self.weights]
        module.constraints.append(self.hold)

    def hold(self) -> None:
        for w, pins in zip(self.weights, self.pins, strict=True):
            torch.where(pins.isnan(), w, pins, out=w)

    def after_round(self, trainer: pl.Trainer, module: Training, done: float) -> None:
        share = min(1.0, (done - self.START) / (self.END - self.START))
        if share <= 0:
            return
        for w, pins in zip(self.weights, self.pins, strict=True):
            nearest = self.grid.nearest(w)
            distance = torch.where(pins.isnan(), (w - nearest).abs(), -1)
            chosen = distance.argsort(stable=True)[:, : int(share * w.shape[1])]
            pins.scatter_(1, chosen, nearest.gather(1, chosen))
        self.hold()
