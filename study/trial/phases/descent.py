"""The phase that descends the gradient, under Lightning."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from torch import Tensor

from data import Batch, Streams
from data.batch import shares
from models.adapter import Adapter
from models.seeding import salted
from models.weight_decay import exempt_from_decay
from study.settings.spec import TrainSpec
from study.trial.checkpointing import Live, Tensors
from study.trial.checks.objective import objective_checked
from study.trial.phases.callbacks import callbacks_for
from study.trial.phases.lightning_loop import Loop
from study.trial.phases.optimizers import OPTIMIZERS, Recipe
from study.trial.phases.phase import Phase
from study.trial.replay.replayer import Replayer
from study.trial.state import State

# Lightning spends about as long on a batch as a small learner does on a step, so each of its
# batches is a round of steps.
ROUND = 20
# Each restart doubles the learning rate, up to this factor. A higher rate leaves more local minima.
MAX_BOOST = 4

_DECAYS: dict[str, Callable[[float], float]] = {
    "linear": lambda done: min(1.0, 2 * (1 - done)),  # flat for the first half
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "constant": lambda done: 1.0,
}


def lr_share(train: TrainSpec, step: int) -> float:
    warm = min(1.0, (step + 1) / max(1, train.warmup))
    return warm * _DECAYS[train.schedule](step / train.steps)


class Descent(Phase):
    """The loss is the sum over the stack, so each learner gets the gradient of its own loss."""

    def __init__(self, state: State, warn: Callable[[str], None]) -> None:
        super().__init__(state, warn)
        self.train = train = state.spec.train
        parameters = state.learner.stacked_parameters()
        if state.probe is not None:
            parameters += [(p, tuple(p.shape[1:])) for p in state.probe.parameters()]
        boost = min(2**state.spec.attempt, MAX_BOOST)
        rates, betas = [spec.train.lr * boost for spec in state.specs], (train.beta1, train.beta2)
        recipe = Recipe(rates, betas, train.weight_decay, partial(lr_share, train), train.clip_norm)
        exempt = exempt_from_decay(state.learner)
        self.optimizer = OPTIMIZERS[train.optimizer](parameters, recipe, exempt)
        # After the optimizer, which has moved the weights into its buffer.
        self.callbacks = callbacks_for(state)

        self.feed = state.feed()
        draws = Streams(state.seeds, "learner draws", state.device, True, state.dtype)
        state.learner.uniform, streams = draws.uniform, self.feed.streams | {"draws": draws}
        self.round_loss = torch.zeros(state.size, device=state.device, dtype=state.dtype)
        self.parts |= streams
        self.parts |= self.callbacks
        self.parts |= {"optimizer": self.optimizer, "round": Live({"loss": self.round_loss})}

        self.replayer = Replayer(self.descend, self.outcome, self, list(streams.values()), warn)
        self.replays = state.learner.replayable and state.task.replayable

    def resume(self, saved: Tensors) -> None:
        # A replayed step rounds otherwise than a plain one. So the tape is made first, on steps
        # that are thrown away, and the same steps are then replayed as in an unbroken run.
        if self.replays and saved["optimizer/steps"][0] > ROUND:
            for replaying in (False, True, True):
                self.step(replaying)
        super().resume(saved)

    def run(self, pause: Callable[[], None]) -> None:
        starts = range(self.optimizer.steps, self.train.steps, ROUND)
        rounds = [min(ROUND, self.train.steps - start) for start in starts]
        Loop(self.state, self.optimizer, self.round, pause).fit(rounds)
        for callback in self.callbacks.values():
            callback.after_training()
        self.replayer.release()

    def round(self, steps: int) -> bool:
        """Returns whether training goes on."""
        self.round_loss.zero_()
        for _ in range(steps):
            # The first round is not recorded, as SOAP's first step is unlike the rest.
            self.step(self.replays and self.optimizer.steps >= ROUND)
        self.state.history.add_round(steps, self.round_loss / steps)
        done = self.optimizer.steps / self.train.steps
        for callback in self.callbacks.values():
            callback.after_round(done)
        return done < 1 and not self.state.history.stopped

    def step(self, replaying: bool) -> None:
        self.optimizer.prepare()
        self.replayer.step() if replaying else self.descend()
        self.optimizer.conclude()

    def descend(self) -> None:
        """The part of a step that makes the same calls every time, on a new batch."""
        if isinstance(self.state.learner, Adapter):  # A task that seeds must not fix its dropout.
            batches = salted(None, self.feed.step, self.train.batch_size)
        else:
            batches = self.feed.step(self.train.batch_size)
        self.optimizer.zero_grad()
        for batch, share in zip(batches, shares(batches), strict=True):
            with self._checking(batch is batches[0]):
                task_loss, objective = (x * share for x in self.objective(batch))
            objective.sum().backward()
            self.round_loss += task_loss.detach()
        self.optimizer.update()
        for callback in self.callbacks.values():
            callback.after_update()

    def _checking(self, first_batch: bool) -> AbstractContextManager[None]:
        """Check the last step of a user's learner, which may have gained a weight or a loss."""
        learner, last = self.state.learner, self.optimizer.steps == self.train.steps - 1
        if last and first_batch and isinstance(learner, Adapter):
            return objective_checked(learner, [p for p, _ in self.optimizer.homes])
        return nullcontext()

    def outcome(self) -> list[Tensor]:
        """What a replayed step must get right, by member.

        The weights are left out: where a gradient is nothing but rounding, Adam scales it up.
        """
        held = self.state.learner.state_dict(keep_vars=True).values()
        buffers = [x for x in held if not x.requires_grad]
        return [self.round_loss, self.optimizer.gradients(), *buffers]

    def objective(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The task's loss, and the whole objective, each (stack,)."""
        learner, probe = self.state.learner, self.state.probe
        output = learner.at_last(batch.tokens, batch.labels.shape[2])
        total = task_loss = self.state.task.loss(output.y, batch)
        if output.penalty is not None:
            total = total + output.penalty
        if weight := self.train.hidden_weight:
            h = learner.hidden(batch.tokens) if output.hidden is None else output.hidden
            assert h is not None and batch.hidden is not None
            distance = batch.scored((h if probe is None else probe(h)) - batch.hidden)
            total = total + weight * batch.per_scored(distance.square().mean((1, 2, 3)))
        return task_loss, total
