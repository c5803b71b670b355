"""Checking that training can move all the weights of a new learner of the user's."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import torch
from torch import Tensor, nn

from data import Batch, Streams, Task
from data.meters import SquaredError
from data.streams import generator
from models.adapter import Adapter, BrokenRule
from study.settings.spec import Spec
from study.trial.build import training_region
from study.trial.checks.causality import moved, scored_in
from study.trial.checks.objective import listed, objective_checked, unregistered
from study.trial.checks.outputs import check_features
from study.trial.checks.seeds import check_unseeded
from study.trial.user_code.loading import seeded
from study.trial.user_code.python_state.snapshot import Snapshot, state_kept
from study.trial.user_code.python_state.values import same_values
from study.trial.weights import as_real

NUDGE = 0.05  # the size of the noise that moves weights away from zero
SHIFTS = (0.05, -0.05, 0.5, -0.5, 3.0, -3.0)  # of a weight, to see what depends on it
BATCHES = 32  # without a gradient, after which a weight is taken never to get one


@contextmanager
def _with_noise(
    weights: Iterable[Tensor], add: Callable[[Tensor, Tensor], object]
) -> Iterator[None]:
    saved, draws = (
        [(as_real(w.data), as_real(w.data).clone()) for w in weights],
        generator(0, "nudge"),
    )
    for w, _ in saved:
        add(w, torch.randn(w.shape, generator=draws))
    try:
        yield
    finally:
        for w, before in saved:
            w.copy_(before)


def nudged(weights: Iterable[Tensor]) -> AbstractContextManager[None]:
    """Move weights away from zero for the length of a block, as a zero could hide a path.

    No weight changes its sign, so a gate that is closed on purpose stays closed.
    """
    return _with_noise(
        weights, lambda w, noise: w.add_(noise.where(w == 0, noise.abs() * w.sign()), alpha=NUDGE)
    )


def _shifted(weights: Iterable[Tensor], size: float) -> AbstractContextManager[None]:
    """Add noise to weights for the length of a block. It is the same noise at every size."""
    return _with_noise(weights, lambda w, noise: w.add_(noise, alpha=size))


class Steps:
    """Takes steps of training with a learner, and keeps nothing of them."""

    def __init__(self, learner: Adapter, task: Task, spec: Spec) -> None:
        self.learner, self.task, self.spec = learner, task, spec
        self.trained: list[Tensor] = [p for p, _ in learner.stacked_parameters()]
        self.first = self.batch(0)

    def batch(self, number: int) -> Batch:
        data, count = self.spec.data, self.spec.train.batch_size
        with torch.no_grad():
            streams = Streams([number], "checks")
            return self.task.sample(streams, data.train_length, count, training_region(data))

    @contextmanager
    def undone(self, number: int = 0, training: bool = True) -> Iterator[None]:
        with state_kept(self.learner), seeded(number, "checks"), torch.set_grad_enabled(training):
            self.learner.train(training)
            yield

    def outputs(self, training: bool) -> list[Tensor]:
        """Return the scored outputs and any penalty, each in four dimensions."""
        with self.undone(training=training):
            output = self.learner(self.first.tokens)
            penalty = [] if output.penalty is None else [output.penalty.view(1, 1, 1, 1)]
            return [x.detach().clone() for x in (self.first.scored(output.y), *penalty)]

    def moved_by_a_step(self, weights: list[Tensor], number: int = 0) -> set[Tensor]:
        """Return the weights that get a gradient, or that the model changes by itself."""
        effects = self._effects(weights, self.batch(number), number)
        return {w for w, effect in zip(weights, effects, strict=True) if effect.any()}

    def _effects(self, weights: list[Tensor], batch: Batch, seed: int) -> list[Tensor]:
        """Return each weight's gradient, or NaN for one that the model changes by itself."""
        before = [w.detach().clone() for w in weights]
        with self.undone(seed):
            output = self.learner(batch.tokens)
            loss = self.task.loss(output.y, batch)
            if output.penalty is not None:
                loss = loss + output.penalty
            if loss.requires_grad:
                loss.sum().backward()
            effects = [
                _gradient(w) if same_values(w.detach(), was) else torch.tensor(torch.nan)
                for w, was in zip(weights, before, strict=True)
            ]
        for w in (*weights, *self.trained):
            w.grad = None
        return effects


def _gradient(weight: Tensor) -> Tensor:
    return torch.zeros(()) if weight.grad is None else weight.grad.to_dense()


class StepsOnData(Steps):
    """Counts only what the data teach, as a penalty on the weights' size moves even a lost one."""

    def outputs(self, training: bool) -> list[Tensor]:
        return super().outputs(training)[:1]

    def moved_by_a_step(self, weights: list[Tensor], number: int = 0) -> set[Tensor]:
        """Return the weights whose gradient differs between two batches."""
        one, other = (self._effects(weights, self.batch(number + i), number) for i in (0, 1))
        return {w for w, a, b in zip(weights, one, other, strict=True) if (a != b).any()}


def check_training(learner: Adapter, task: Task, spec: Spec) -> None:
    """Raise `BrokenRule` if training would drop a loss or leave out a weight that matters."""
    steps = Steps(learner, task, spec)
    with steps.undone(), objective_checked(learner, steps.trained):
        y, _, penalty, _ = learner(steps.first.tokens)
    check_features(y, task, "it")
    if not steps.trained:
        raise BrokenRule("it has no parameter to train")
    if penalty is not None and penalty != 0 and not penalty.requires_grad:
        raise BrokenRule(
            "its penalty() has no gradient, so it would change nothing; compute it from tensors, "
            "without detach, item or no_grad"
        )
    if not issubclass(task.meter, SquaredError):
        _check_logits(steps)
    _check_reached(steps)
    if penalty is not None:
        _check_reached(StepsOnData(learner, task, spec))
    check_unseeded(steps.undone, lambda: learner(steps.first.tokens))


def _check_logits(steps: Steps) -> None:
    """Logits may lie between 0 and 1 by chance, but not whatever the weights are."""
    found, scored = [], scored_in(steps.first)
    for size in (0.0, *SHIFTS):
        with _shifted(steps.trained, size), suppress(Exception):  # Such weights may be invalid.
            y = steps.outputs(training=True)[0]
            found.append(y[scored & y.isfinite()])
            if ((found[-1] < 0) | (found[-1] > 1)).any():
                return
    if len(found) > 1 and len(torch.cat(found).unique()) > 1:
        raise BrokenRule(
            "its outputs always lie between 0 and 1, as probabilities do, and the loss takes "
            "logits; remove the last softmax or sigmoid, or return the logarithm"
        )


def _check_reached(steps: Steps) -> None:
    """Refuse a weight that changes the outputs, and that gets no gradient near or far from here."""
    module = steps.learner.module
    names = {x: path for path, x in Snapshot(module).tensors().items()}
    names = {x: path for x, path in names.items() if isinstance(x, nn.Parameter)}
    names |= {p: name for name, p in module.named_parameters()}
    suspects = [w for w in names if w.requires_grad]
    suspects = _without(suspects, steps.moved_by_a_step(suspects))
    if not suspects:
        return
    with nudged(steps.trained):
        try:
            suspects = _without(suspects, steps.moved_by_a_step(suspects))
            outputs = [*steps.outputs(training=True), *steps.outputs(training=False)]
        except Exception:  # These weights may be invalid, and then show nothing.
            return
        suspects = _that_matter(steps, suspects, outputs)
        for number in range(1, BATCHES):
            if suspects:
                suspects = _without(suspects, steps.moved_by_a_step(suspects, number))
        suspects = [w for w in suspects if not _has_a_slope(steps, w)]
    if stray := _without(suspects, set(steps.trained)):
        raise unregistered([names[w] for w in stray])
    if suspects:
        raise BrokenRule(
            f"its outputs depend on {listed([names[w] for w in suspects])}, which no gradient "
            "reaches, so that would never be trained; look for detach, .data, item, no_grad, "
            "argmax or rounding. To keep a weight as it is, call requires_grad_(False) on it"
        )


def _without(weights: list[Tensor], others: set[Tensor]) -> list[Tensor]:
    return [w for w in weights if w not in others]


def _that_matter(steps: Steps, weights: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
    """Return those of the weights on which the outputs depend, trying many at once."""

    def change_with(size: float) -> bool:
        with _shifted(weights, size), suppress(Exception):
            now = [*steps.outputs(training=True), *steps.outputs(training=False)]
            pairs = zip(outputs, now, strict=True)
            return any(moved(a, b, b.isfinite()).any() for a, b in pairs)
        return False

    if not weights or not any(map(change_with, SHIFTS)):
        return []
    if len(weights) == 1:
        return weights
    halves = weights[: len(weights) // 2], weights[len(weights) // 2 :]
    return [w for half in halves for w in _that_matter(steps, half, outputs)]


def _has_a_slope(steps: Steps, weight: Tensor) -> bool:
    """Return whether it gets a gradient at other values, as before a ReLU that is off for now."""
    for size in SHIFTS:
        with _shifted([weight], size), suppress(Exception):
            if steps.moved_by_a_step([weight]):
                return True
    return False
