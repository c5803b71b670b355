"""The checks of a new learner of the user's: its seeds differ, and all its weights can train."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from data import Batch, Streams, Task
from data.meters import SquaredError
from models import Shape
from models.user_model.adapter import Adapter, BrokenRule
from study.settings.spec import ModelSpec, Spec
from study.trial.build import build_learner, construct_user_model, training_region
from study.trial.checks import outputs
from study.trial.checks.objective import checking_objective, first_few, unregistered_error
from study.trial.checks.outputs import Function, Probe, differs, perturbed, scored_mask
from study.trial.host import CPU
from study.trial.user_code.environment import GlobalGenerators, seeded
from study.trial.user_code.python_state.changes import state_kept
from study.trial.user_code.python_state.holders import same_values
from study.trial.user_code.python_state.snapshot import Snapshot

OFFSET = 0.05  # the size of the noise that moves weights away from zero
SHIFTS = (0.05, -0.05, 0.5, -0.5, 3.0, -3.0)  # of a weight, to see what depends on it
BATCHES = 32  # without a gradient, after which a weight is taken never to get one
SEQUENCES = 4  # that are checked for looking ahead in training mode, each at another position


def check_untrained(
    learner: Adapter, task: Task, spec: Spec, probes: list[Probe], random: bool
) -> None:
    """Raise `BrokenRule` if the learner breaks a rule. `random` allows it to draw in eval mode."""
    check_constructor(spec.learner, task.shape)
    of_another = set(build_learner(spec, task).parameters())
    for name, p in learner.module.named_parameters():
        if p.requires_grad and p in of_another:
            raise BrokenRule(
                f"its parameter {name} is made only once, so each trial would start where the "
                "last one ended; make it in the constructor"
            )
    _check_training(dry_run := _DryRun(learner, task, spec))
    with _away_from_zero(dry_run.trained):
        outputs.check_outputs(learner, task, probes, "it", random)
        _check_causal_in_training(dry_run)


def check_constructor(spec: ModelSpec, shape: Shape) -> None:
    """Raise `BrokenRule` if building a user's model sets the state of a global generator."""
    if not isinstance(spec.builder, str):
        build = partial(construct_user_model, spec, shape, salt=0)
        _check_seeds_differ(partial(seeded, purpose="checks"), build)


def _check_seeds_differ(
    with_seed: Callable[[int], AbstractContextManager[None]], act: Callable[[], object]
) -> None:
    """Refuse code that sets a global generator's state directly, as no seed can then vary it."""
    states = []
    for seed in (1, 2):
        with with_seed(seed):
            act()
            states.append(GlobalGenerators(CPU).state_dict())
    for name, state in states[0].items():
        if state.equal(states[1][name]):
            raise BrokenRule(
                f"it sets the state of {name}'s global generator, so all seeds would draw alike; "
                "remove that, as each trial seeds it"
            )


def _away_from_zero(weights: list[Tensor]) -> AbstractContextManager[None]:
    """Move weights away from zero for the length of a block, as a zero could hide a path.

    No weight changes its sign, so a gate that is closed on purpose stays closed.
    """
    return perturbed(weights, lambda w, noise: OFFSET * noise.where(w == 0, noise.abs() * w.sign()))


def _at_any_shift(
    weights: list[Tensor], holds: Callable[[], object], sizes: Iterable[float] = SHIFTS
) -> bool:
    """Return whether a condition holds once noise is added to the weights, at any of its sizes."""
    for size in sizes:
        # Such weights may be invalid.
        with perturbed(weights, lambda w, noise, size=size: size * noise), suppress(Exception):
            if holds():
                return True
    return False


class _DryRun:
    """Steps of training with a learner, of which nothing is kept."""

    def __init__(self, learner: Adapter, task: Task, spec: Spec, data_only: bool = False) -> None:
        self.learner, self.task, self.spec = learner, task, spec
        self.trained: list[Tensor] = [p for p, _ in learner.stacked_parameters()]
        self.first = self.batch(0)
        self.data_only = data_only  # whether only what the data teach counts, and no penalty

    @torch.no_grad()
    def batch(self, seed: int) -> Batch:
        data, count = self.spec.data, self.spec.train.batch_size
        streams = Streams([seed], "checks")
        return self.task.sample(streams, data.train_length, count, training_region(data))

    @contextmanager
    def undone(self, seed: int = 0, training: bool = True) -> Iterator[None]:
        with state_kept(self.learner), seeded(seed, "checks"), torch.set_grad_enabled(training):
            self.learner.train(training)
            yield

    def results(self, modes: tuple[bool, ...] = (True, False)) -> list[Tensor]:
        """Return the scored outputs and any penalty, in training mode and then in eval mode."""
        found = []
        for training in modes:
            with self.undone(training=training):
                output = self.learner(self.first.tokens)
                found.append(self.first.scored(output.y).detach().clone())
                if output.penalty is not None and not self.data_only:
                    found.append(output.penalty.view(1, 1, 1, 1).detach().clone())
        return found

    def unmoved(self, weights: list[Tensor], seed: int = 0) -> list[Tensor]:
        """Return the weights whose gradient is zero or, if `data_only`, alike on two batches."""
        if not weights:
            return []
        gradients = self._gradients(weights, self.batch(seed), seed)
        others = [torch.zeros(())] * len(weights)
        if self.data_only:
            others = self._gradients(weights, self.batch(seed + 1), seed)
        return [w for w, a, b in zip(weights, gradients, others, strict=True) if (a == b).all()]

    def has_slope(self, weight: Tensor) -> bool:
        """Return whether a weight gets a gradient at other values, as before a ReLU that is off."""
        return _at_any_shift([weight], lambda: not self.unmoved([weight]))

    def _gradients(self, weights: list[Tensor], batch: Batch, seed: int) -> list[Tensor]:
        """Return each weight's gradient, or NaN for one that the model changes by itself."""
        before, gradients = [w.detach().clone() for w in weights], []
        with self.undone(seed):
            output = self.learner(batch.tokens)
            loss = self.task.loss(output.y, batch)
            if output.penalty is not None:
                loss = loss + output.penalty
            if loss.requires_grad:
                loss.sum().backward()
            for w, was in zip(weights, before, strict=True):
                gradient = torch.zeros(()) if w.grad is None else w.grad.to_dense()
                gradients.append(gradient if same_values(w, was) else torch.tensor(torch.nan))
        for w in (*weights, *self.trained):
            w.grad = None
        return gradients


def _check_training(run: _DryRun) -> None:
    """Raise `BrokenRule` if training would drop a loss or leave out a weight that matters."""
    with run.undone(), checking_objective(run.learner, run.trained):
        y, _, penalty, _ = run.learner(run.first.tokens)
    outputs.check_features(y, run.task, "it")
    if not run.trained:
        raise BrokenRule("it has no parameter to train")
    if penalty is not None and penalty != 0 and not penalty.requires_grad:
        raise BrokenRule(
            "its penalty() has no gradient, so it would change nothing; compute it from tensors, "
            "without detach, item or no_grad"
        )
    if not issubclass(run.task.meter, SquaredError):
        _check_logits(run)
    _check_gradients_reach(run)
    if penalty is not None:  # A penalty on the weights' size moves even one that is cut off.
        _check_gradients_reach(_DryRun(run.learner, run.task, run.spec, data_only=True))
    _check_seeds_differ(run.undone, lambda: run.learner(run.first.tokens))


def _check_logits(run: _DryRun) -> None:
    """Refuse probabilities. Logits may lie between 0 and 1 by chance, but not at all weights."""
    found, scored = [], scored_mask(run.first)

    def some_outside() -> Tensor:
        y = run.results(modes=(True,))[0]
        found.append(y[scored & y.isfinite()])
        return ((found[-1] < 0) | (found[-1] > 1)).any()

    within = not _at_any_shift(run.trained, some_outside, (0.0, *SHIFTS))
    if within and len(found) > 1 and len(torch.cat(found).unique()) > 1:
        raise BrokenRule(
            "its outputs always lie between 0 and 1, as probabilities do, and the loss takes "
            "logits; remove the last softmax or sigmoid, or return the logarithm"
        )


def _check_gradients_reach(run: _DryRun) -> None:
    """Refuse a weight that changes the outputs, and that gets no gradient near or far from here."""
    tensors = Snapshot(run.learner.module).tensors()
    names: dict[Any, str] = {x: path for x, path in tensors.items() if isinstance(x, nn.Parameter)}
    names |= {p: name for name, p in run.learner.module.named_parameters()}
    if not (suspects := run.unmoved([w for w in names if w.requires_grad])):
        return
    with _away_from_zero(run.trained):
        try:
            suspects, before = run.unmoved(suspects), run.results()
        except Exception:  # These weights may be invalid, and then show nothing.
            return
        suspects = _affecting_outputs(run, suspects, before)
        for seed in range(1, BATCHES):
            suspects = run.unmoved(suspects, seed)
        suspects = [w for w in suspects if not run.has_slope(w)]
    if stray := [names[w] for w in suspects if w not in set(run.trained)]:
        raise unregistered_error(stray)
    if suspects:
        raise BrokenRule(
            f"its outputs depend on {first_few([names[w] for w in suspects])}, which no gradient "
            "reaches, so that would never be trained; look for detach, .data, item, no_grad, "
            "argmax or rounding. To keep a weight as it is, call requires_grad_(False) on it"
        )


def _affecting_outputs(run: _DryRun, weights: list[Tensor], before: list[Tensor]) -> list[Tensor]:
    """Return those of the weights on which the outputs depend, trying many at once."""

    def outputs_differ() -> bool:
        pairs = zip(before, run.results(), strict=True)
        return any(differs(a, b, b.isfinite()).any() for a, b in pairs)

    if not weights or not _at_any_shift(weights, outputs_differ):
        return []
    if len(weights) == 1:
        return weights
    halves = weights[: len(weights) // 2], weights[len(weights) // 2 :]
    return [w for half in halves for w in _affecting_outputs(run, half, before)]


def _check_causal_in_training(run: _DryRun) -> None:
    """Refuse a learner that looks ahead in training mode, as the test would score another model.

    Batch normalization and an expert's capacity may use the whole batch in training. So torch's
    own layers are in eval mode here, and each sequence passes alone.
    """
    generators = GlobalGenerators(CPU)

    def alone(x: Tensor) -> Tensor:
        with run.undone():
            for layer in run.learner.modules():
                if type(layer).__module__.startswith("torch.") and not any(layer.children()):
                    layer.eval()
            before, y = generators.state_dict(), run.learner.outputs(x).detach().clone()
            if not all(map(torch.equal, before.values(), generators.state_dict().values())):
                raise ValueError("later tokens may change which draws the earlier ones get")
            return y

    def apply(x: Tensor) -> Tensor:
        return torch.cat([alone(sequence) for sequence in x.split(1, 3)], 3)

    longest = scored_mask(run.first).sum((0, 1, 2)).argsort(stable=True)[-SEQUENCES:]
    probe = Probe(run.first.picked(longest), SEQUENCES, thorough=False)
    function = Function(apply, "in training mode, it", run.trained)
    # A model that draws cannot be checked, nor one whose normalization needs several sequences.
    with suppress(ValueError):
        outputs.check_causal(function, run.task, probe)
