"""Lightning's loop, over the rounds of a phase."""

from collections.abc import Callable

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment

from study.trial.state import State
from study.trial.user_code.global_generators import GlobalGenerators


class Loop(pl.LightningModule):
    """A batch is a number of steps. `take_round` takes them, and says whether to go on."""

    def __init__(
        self,
        state: State,
        optimizer: torch.optim.Optimizer,
        take_round: Callable[[int], bool],
        pause: Callable[[], None],
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.weights, self.home = state.modules, state.device
        self.optimizer, self.take_round, self.pause = optimizer, take_round, pause
        self.generators = GlobalGenerators(state.device)

    def fit(self, rounds: list[int]) -> None:
        trainer = pl.Trainer(
            accelerator=self.home.type,
            devices=1,
            max_epochs=1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            # Otherwise SLURM's variables would make it plan a job on several machines.
            plugins=[LightningEnvironment()],
        )
        self.before_fit = self.generators.state_dict()
        trainer.fit(self, iter(rounds))
        self.to(self.home)  # Lightning leaves it on the CPU.

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimizer

    def on_train_start(self) -> None:
        # If the user's code has called `seed_everything`, Lightning has just seeded them anew.
        self.generators.load_state_dict(self.before_fit)

    def training_step(self, steps: int) -> None:
        if self.take_round(steps):
            self.pause()
        else:
            self.trainer.should_stop = True
