"""The phase that descends the gradient, under Lightning."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from unittest.mock import patch

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment
from torch import Tensor

from data import Batch, Streams
from data.batch import shares
from models.user_model.adapter import Adapter
from models.user_model.seeding import call_with_salt
from models.weight_decay import exempt_from_decay, not_matrices
from study.settings.spec import Spec
from study.trial.checks.objective import checking_objective
from study.trial.phases.callbacks import callbacks_for
from study.trial.phases.optimizers import OPTIMIZERS
from study.trial.phases.phase import Phase
from study.trial.phases.until_fit import UntilFit
from study.trial.replay.replayer import Replayer
from study.trial.state import State
from study.trial.tensors import snapshot
from study.trial.user_code.environment import GlobalGenerators

# Lightning spends about as long on a batch as a small learner does on a step, so each of its
# batches is a round of steps.
ROUND = 20
# Members that stop at their fit leave the stack once they are this share of it.
IDLE_SHARE = 1 / 4


class Descent(Phase):
    """Gradient descent on the sum of the members' losses, which gives each its own gradient."""

    @staticmethod
    def applies_to(spec: Spec) -> bool:
        return spec.train.optimizer in OPTIMIZERS

    def __init__(self, state: State, warn: Callable[[str], None]) -> None:
        super().__init__(state, warn)
        self.train = train = state.spec.train
        parameters = state.learner.stacked_parameters()
        if state.probe is not None:
            parameters += [(p, tuple(p.shape[1:])) for p in state.probe.parameters()]
        rates = [spec.train.lr * spec.plan.rate for spec in state.specs]
        exempt = exempt_from_decay(state.learner)
        if train.decayed == "matrices":
            exempt |= not_matrices(state.learner)
        self.optimizer = OPTIMIZERS[train.optimizer](parameters, train, rates, exempt)
        # After the optimizer, which has moved the weights into its buffer.
        self.callbacks = callbacks_for(state)
        if state.spec.plan.seeks_fit:
            self.callbacks["fit"] = UntilFit(state, self.optimizer)

        self.training_data = state.training_data
        draws = Streams(state.seeds, "learner draws", state.device, True, state.dtype)
        state.learner.uniform = draws.uniform
        self.round_loss = torch.zeros(state.size, device=state.device, dtype=state.dtype)
        self.parts |= {"optimizer": self.optimizer, "draws": draws, "loss": self.round_loss}
        self.parts |= {**self.training_data.streams, **self.callbacks}

        self.replayer = Replayer(self.descend, self.outcome, self, warn)
        is_short = train.steps <= ROUND  # Recording would take longer than it saves.
        if is_short or not (state.learner.replayable and state.task.replayable):
            self.replayer.stop()

    def run(self, between_rounds: Callable[[], None]) -> None:
        starts = range(self.optimizer.steps_taken, self.train.steps, ROUND)
        rounds = [min(ROUND, self.train.steps - start) for start in starts]
        if self.state.history.running.any():  # All may have stopped before their checkpoints.
            Loop(self, between_rounds).fit(rounds)
        for callback in self.callbacks.values():
            callback.after_training()
        self.replayer.stop()

    def round(self, steps: int) -> bool:
        """Take some steps, call the callbacks, and return whether training goes on."""
        for callback in self.callbacks.values():
            callback.before_round()
        if self.optimizer.steps_taken and self.replayer.needs_recording():
            self._record_on_spare_steps()
        # A member that has stopped takes the steps too, as a tape has one shape. They are undone.
        restore_stopped = self.state.save_stopped()
        self.round_loss.zero_()
        for _ in range(steps):
            self.step(replaying=self.optimizer.steps_taken > 0)  # SOAP's first is unlike the rest.
        if self.replayer.is_stale():
            raise RuntimeError("a step changed within a round; change it in `Callback.after_round`")
        restore_stopped()
        if not self.state.history.steps:
            self.state.history.early_checksums = self.state.checksums()
        self.state.history.add_round(steps, self.round_loss / steps)
        done = self.optimizer.steps_taken / self.train.steps
        for callback in self.callbacks.values():
            callback.after_round(done)
            restore_stopped()  # A callback may have moved their weights.
        running = int(self.state.history.running.sum())
        goes_on, idle = done < 1 and running > 0, 1 - running / self.state.size
        self.paused = goes_on and self.state.spec.plan.seeks_fit and idle >= IDLE_SHARE
        return goes_on and not self.paused

    def _record_on_spare_steps(self) -> None:
        """Record and check a tape on steps that are undone, after a change or a checkpoint.

        This way no number depends on when the tape was made, even where a replay rounds otherwise
        than a plain step.
        """
        before = snapshot(self)
        for _ in range(2):
            self.step(replaying=True)
        self.load_state_dict(before)

    def step(self, replaying: bool) -> None:
        self.optimizer.prepare()
        if replaying:
            self.replayer.step()
        else:
            self.descend()
        self.optimizer.conclude()

    def descend(self) -> None:
        """Take the part of a step that makes the same calls every time, on a new batch."""
        is_users = isinstance(self.state.learner, Adapter)
        if is_users:
            # A task that seeds the global generators must not fix the learner's dropout.
            batches = call_with_salt(None, self.training_data.step, self.train.batch_size)
        else:
            batches = self.training_data.step(self.train.batch_size)
        self.optimizer.zero_grad()
        for batch, share in zip(batches, shares(batches), strict=True):
            # Only a user's learner may read the count of steps, which a tape could not follow.
            with self._check_if_last() if is_users and batch is batches[0] else nullcontext():
                task_loss, objective = (x * share for x in self.objective(batch))
            objective.sum().backward()
            self.round_loss += task_loss.detach()
        self.optimizer.update()
        for callback in self.callbacks.values():
            callback.after_update()

    def _check_if_last(self) -> AbstractContextManager[None]:
        """Check the last step of a user's learner, which may have gained a weight or a loss."""
        learner, fit = self.state.learner, self.callbacks.get("fit")
        end = min(self.train.steps, int(fit.ends) if isinstance(fit, UntilFit) else math.inf)
        if self.optimizer.steps_taken == end - 1 and isinstance(learner, Adapter):
            return checking_objective(learner, [p for p, _ in self.optimizer.buffer_views])
        return nullcontext()

    def outcome(self) -> list[Tensor]:
        """Return what a replayed step must get right, by member.

        The weights are left out: where a gradient is nothing but rounding, Adam scales it up.
        """
        held = self.state.learner.state_dict(keep_vars=True).values()
        buffers = [x for x in held if not x.requires_grad]
        return [self.round_loss, self.optimizer.gradients(), *buffers]

    def objective(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the task's loss and the whole objective, each (stack,)."""
        learner, probe = self.state.learner, self.state.probe
        output = learner.at(batch.tokens, batch.places)
        total = task_loss = self.state.task.loss(output.y, batch)
        if output.penalty is not None:
            total = total + output.penalty
        if weight := self.train.hidden_weight:
            h = learner.hidden(batch.tokens) if output.hidden is None else output.hidden
            assert h is not None and batch.hidden is not None
            distance = batch.scored((h if probe is None else probe(h)) - batch.hidden)
            total = total + weight * batch.per_scored(distance.square().mean((1, 2, 3)))
        return task_loss, total


class Loop(pl.LightningModule):
    """Lightning's loop over a descent. Each batch is the number of steps of a round."""

    def __init__(self, descent: Descent, between_rounds: Callable[[], None]) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.descent, self.between_rounds = descent, between_rounds
        self.weights, self.home = descent.state.modules, descent.state.device
        self.generators = GlobalGenerators(self.home)

    def fit(self, rounds: list[int]) -> None:
        trainer = pl.Trainer(
            accelerator=self.home.type,
            devices=1,
            max_epochs=1,
            barebones=True,
            # Otherwise SLURM's variables would make it plan a job on several machines.
            plugins=[LightningEnvironment()],
        )
        self.before_fit = self.generators.state_dict()
        # Where SLURM is, it would hint at `srun`, and load any hpc_ckpt_1.ckpt that it finds.
        with patch.object(SLURMEnvironment, "detect", lambda: False):
            trainer.fit(self, iter(rounds))
        self.to(self.home)  # Lightning leaves it on the CPU.

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.descent.optimizer

    def on_train_start(self) -> None:
        # If the user's code has called `seed_everything`, Lightning has just seeded them anew.
        self.generators.load_state_dict(self.before_fit)

    def training_step(self, steps: int) -> None:
        if self.descent.round(steps):
            self.between_rounds()
        else:
            self.trainer.should_stop = True
