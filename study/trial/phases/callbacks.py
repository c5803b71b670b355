"""The callbacks that act between the steps of a descent. None sees the test distribution."""

import math

import torch
from torch import Tensor

from data.training_data import TrainingStream
from models.weight_grid import WeightGrid
from study.settings.spec import Spec, attempt_steps, curriculum_steps
from study.settings.trials import RUNGS
from study.trial.build import weight_grid
from study.trial.evaluations.validation import validation_nmse
from study.trial.state import State, Stop
from study.trial.tensors import Parts, Tensors, Weights, as_rows, from_rows, prefixed, unprefixed

VALIDATIONS = 20  # over the whole of training, for `train.keep_best`


class Callback(Parts):
    """A hook into a descent. A checkpoint holds its `parts`."""

    def __init__(self, state: State) -> None:
        super().__init__({})
        self.state = state

    def before_round(self) -> None:
        """Set what the next steps read, such as a length. It also runs after a checkpoint."""

    def after_update(self) -> None:
        """Act within the recorded step, and so with the same calls every time."""

    def after_round(self, done: float) -> None:
        """Act once the share `done` of the steps is taken. It may stop members, or change steps."""

    def after_training(self) -> None:
        pass


class Rungs(Callback):
    """A callback that validates candidates at each rung, and stops those over its cutoff."""

    def after_round(self, done: float) -> None:
        history, cutoffs = self.state.history, self.state.spec.cutoffs
        rung = len(history.rungs)
        if rung == len(RUNGS) or not RUNGS[rung] <= done < 1:
            return
        error = validation_nmse(self.state).cpu()
        history.rungs.append(error.where(history.in_last_round, torch.nan))
        if rung < len(cutoffs):
            history.stop(error > cutoffs[rung], Stop.PRUNED)


class KeepBest(Callback):
    """A callback that ends each learner on the weights that had its lowest validation error."""

    def __init__(self, state: State, after: float) -> None:
        super().__init__(state)
        self.after = after  # the share of training before which no weights count
        self.weights = Weights(state.learner, state.size)
        self.checked = 0  # the last of the `VALIDATIONS` that was made
        self.lowest_error = torch.full(
            (state.size,), torch.inf, dtype=torch.float64, device=state.device
        )
        self.best: Tensors = {}
        # What a learner of the user's held beside those weights, if all of it could be saved.
        self.changes: str | None = None

    def after_round(self, done: float) -> None:
        if done < self.after or int(done * VALIDATIONS) == self.checked:
            return
        self.checked = int(done * VALIDATIONS)
        counted = self.state.history.in_last_round.to(self.state.device)
        error = validation_nmse(self.state).where(counted, torch.inf)
        for name, x in self.weights.state_dict().items():
            better = (error < self.lowest_error).view(-1, *[1] * (x.ndim - 1))
            self.best[name] = torch.where(better, x, self._best_of(name, x))
        if self.state.changes and error < self.lowest_error:
            text, lost = self.state.changes.save()
            self.changes = None if lost else text
        self.lowest_error = self.lowest_error.minimum(error)

    def after_training(self) -> None:
        if self.best:
            now = {name: x.clone() for name, x in self.weights.state_dict().items()}
            if self.state.changes and self.changes is not None:
                self.state.changes.first.restore(thorough=True)
                self.state.changes.load(self.changes)
            self.weights.load_state_dict({name: self._best_of(name, x) for name, x in now.items()})

    def _best_of(self, name: str, now: Tensor) -> Tensor:
        """Return the best tensor, or the present one if that is a cache that has grown since."""
        best = self.best.get(name, now)
        return best if best.shape == now.shape else now

    def state_dict(self) -> Tensors:
        shared = as_rows([self.checked, self.changes], self.state.size)
        return prefixed("best", self.best) | {"lowest": self.lowest_error, "shared": shared}

    def load_state_dict(self, saved: Tensors) -> None:
        self.checked, self.changes = from_rows(saved["shared"])
        self.lowest_error = saved["lowest"].to(self.state.device)
        self.best = {name: x.to(self.state.device) for name, x in unprefixed("best", saved).items()}


class PinToGrid(Callback):
    """A callback that moves a learner into a finite class, by pinning its weights to the grid.

    It pins a few at a time, the nearest first, so that the free ones can make up for each rounding.
    """

    START, END = 0.4, 0.9  # shares of training

    def __init__(self, state: State, grid: WeightGrid) -> None:
        super().__init__(state)
        self.grid = grid
        # Views of the weights, with a row for each member.
        self.weights = [p.data.view(state.size, -1) for p in state.learner.parameters()]
        # The value at which each weight is pinned, or NaN where it is free.
        self.pins = [torch.full_like(w, torch.nan) for w in self.weights]
        self.parts |= {str(i): pins for i, pins in enumerate(self.pins)}

    def after_update(self) -> None:
        for w, pins in zip(self.weights, self.pins, strict=True):
            torch.where(pins.isnan(), w, pins, out=w)

    def after_round(self, done: float) -> None:
        share = min(1.0, (done - self.START) / (self.END - self.START))
        if share <= 0:
            return
        for w, pins in zip(self.weights, self.pins, strict=True):
            nearest = self.grid.nearest(w)
            distance = torch.where(pins.isnan(), (w - nearest).abs(), -1)
            chosen = distance.argsort(stable=True)[:, : int(share * w.shape[1])]
            pins.scatter_(1, chosen, nearest.gather(1, chosen))
        self.after_update()


class Curriculum(Callback):
    """A callback that starts on short examples, and reaches T halfway through the attempt."""

    STAGES = (1 / 8, 1 / 4, 1 / 2, 3 / 4)  # of the way from the shortest length to T

    def before_round(self) -> None:
        state, data = self.state, self.state.training_data
        assert isinstance(data, TrainingStream)
        stage = len(self.STAGES) * state.history.step // short_steps(state.spec)
        share = self.STAGES[stage] if stage < len(self.STAGES) else 1
        shortest, T = state.task.shortest, state.spec.data.train_length
        data.length = shortest + math.ceil(share * (T - shortest))


def short_steps(spec: Spec) -> int:
    """Return the steps that an attempt takes before it trains on all lengths."""
    whole = attempt_steps(spec.train.warmup) if spec.plan.seeks_fit else spec.train.steps
    return curriculum_steps(whole) if spec.plan.curriculum else 0


def callbacks_for(state: State) -> dict[str, Callback]:
    """Return the callbacks that the spec calls for, in the order in which they act."""
    spec, callbacks = state.spec, dict[str, Callback]()
    if spec.plan.curriculum:
        callbacks["curriculum"] = Curriculum(state)
    if spec.tuning:
        callbacks["rungs"] = Rungs(state)
    if grid := spec.learner.grid:
        callbacks["grid"] = PinToGrid(state, weight_grid(grid))
    if spec.train.keep_best:
        callbacks["best"] = KeepBest(state, after=PinToGrid.END if grid else 0.0)
    return callbacks
