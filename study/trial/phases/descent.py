"""The Lightning module that trains a stack of learners."""

import math
from collections.abc import Callable
from functools import partial

import pytorch_lightning as pl
import torch
from torch import Tensor

from data import Batch, Streams, Task
from data.feeds import Feed, FiniteFeed
from models import Learner
from models.layers import Linear
from study.settings.catalog import Settings
from study.settings.trials import Trial
from study.trial.build import training_region
from study.trial.optimizers import OPTIMIZERS, AdamW, Recipe
from study.trial.replay.tape import Tape

# Lightning spends about as long on a batch as a small learner does on a step, so each of its
# batches is a round of steps.
ROUND = 20

_DECAYS: dict[str, Callable[[float], float]] = {
    "linear": lambda done: min(1.0, 2 * (1 - done)),  # flat for the first half
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "constant": lambda done: 1.0,
}


def lr_share(settings: Settings, step: int) -> float:
    warm: float = min(1.0, (step + 1) / max(1, settings["train.warmup"]))
    return warm * _DECAYS[settings["train.schedule"]](step / settings["train.steps"])


class Training(pl.LightningModule):
    """The loss is the sum over the stack, so each learner gets the gradient of its own loss."""

    feed: Feed | FiniteFeed

    def __init__(
        self, trials: list[Trial], task: Task, learner: Learner, probe: Linear | None
    ) -> None:
        """`probe` maps the learner's hidden state to the teacher's, where their sizes differ."""
        super().__init__()
        self.automatic_optimization = False
        self.trials, self.settings = trials, trials[0].settings
        self.task, self.learner, self.probe = task, learner, probe
        self.steps_done = 0
        self.tape: Tape | None = None
        self.losses: list[Tensor] = []  # for each round, the task's mean loss by member
        self.constraints: list[Callable[[], None]] = []  # applied after every update

    def rounds(self) -> list[int]:
        """The steps in each of Lightning's batches."""
        steps = self.settings["train.steps"]
        return [min(ROUND, steps - start) for start in range(0, steps, ROUND)]

    def configure_optimizers(self) -> AdamW:
        settings = self.settings
        parameters = self.learner.stacked_parameters()
        if self.probe is not None:
            parameters += [(p, tuple(p.shape[1:])) for p in self.probe.parameters()]
        recipe = Recipe(
            lr=[trial.settings["train.lr"] for trial in self.trials],
            betas=(settings["train.beta1"], settings["train.beta2"]),
            weight_decay=settings["train.weight_decay"],
            schedule=partial(lr_share, settings),
        )
        self.optimizer = OPTIMIZERS[settings["train.optimizer"]](parameters, recipe)
        return self.optimizer

    def on_train_start(self) -> None:
        settings, seeds = self.settings, [trial.seed for trial in self.trials]
        noise = [trial.settings.get("data.label_noise", 0.0) for trial in self.trials]
        length, region = settings["data.train_length"], training_region(settings)
        self.feed = Feed(self.task, seeds, length, region, noise, self.device)
        if size := settings["data.train_size"]:
            self.feed = FiniteFeed(self.feed, size, seeds, self.device)
        draws = Streams(seeds, "learner draws", self.device, on_device=True)
        self.learner.uniform, self.streams = draws.uniform, [draws, *self.feed.streams]
        self.round_loss = torch.zeros(len(seeds), device=self.device)

    def on_train_end(self) -> None:
        self.tape = None  # Its buffers would wait for the garbage collector.

    def training_step(self, steps: int) -> None:
        self.round_loss.zero_()
        for _ in range(steps):
            self.optimizer.prepare()
            if self.tape:
                self.replay(self.tape)
            elif self.steps_done and self.recordable():  # SOAP's first step is unlike the rest.
                self.tape = self.record()
            else:
                self.descend()
            self.optimizer.conclude()
        self.losses.append(self.round_loss / steps)
        self.steps_done += steps

    def recordable(self) -> bool:
        """The user's own code need not make the same calls at every step."""
        return not self.trials[0].attachments

    def record(self) -> Tape:
        for streams in self.streams:
            streams.keep_draws()
        tape = Tape()
        with tape:
            self.descend()
        return tape

    def replay(self, tape: Tape) -> None:
        for streams in self.streams:
            streams.draw_again()
        tape.play()

    def descend(self) -> None:
        """One step on a new batch."""
        task_loss, objective = self.objective(self.feed.next(self.settings["train.batch_size"]))
        self.optimizer.zero_grad()
        self.manual_backward(objective.sum())
        self.optimizer.update()
        for constraint in self.constraints:
            constraint()
        self.round_loss += task_loss.detach()

    def objective(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The task's loss, and the whole objective, each (stack,)."""
        output = self.learner(batch.tokens)
        total = task_loss = self.task.loss(output.y, batch.labels)
        if output.penalty is not None:
            total = total + output.penalty
        if weight := self.settings.get("train.hidden_weight"):
            h = self.learner.hidden(batch.tokens) if output.hidden is None else output.hidden
            assert h is not None and batch.hidden is not None
            h = h if self.probe is None else self.probe(h)
            total = total + weight * (h - batch.hidden).square().mean((1, 2, 3))
        return task_loss, total
