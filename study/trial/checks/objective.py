"""The checks that a step of training drops no loss, and gives no gradient to a stray weight."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from models.user_model.adapter import Adapter, BrokenRule, penalty_method
from study.trial.tensors import as_real
from study.trial.user_code.python_state.snapshot import Snapshot

MOST_NAMED = 4  # weights in one message
PARALLEL = 1 - 1e-4  # the cosine above which two gradients are those of one loss


def first_few(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def unregistered_error(names: list[str]) -> BrokenRule:
    return BrokenRule(
        f"it uses {first_few(names)}, which its parameters() leave out, so that would never be "
        "trained; make layers in the constructor and keep them in attributes, an nn.ModuleList or "
        "an nn.ModuleDict, and make a tensor an nn.Parameter. To keep a weight as it is, call "
        "requires_grad_(False) on it"
    )


class _Step(NamedTuple):
    before: Snapshot  # of the user's module
    trained: list[Tensor]  # the weights that the optimizer moves
    made: dict[Tensor, str]  # the names of the parameters that the call has made


@contextmanager
def checking_objective(learner: Adapter, trained: Collection[Tensor]) -> Iterator[None]:
    """Check the learner's call in training mode that the block makes, before any backward pass."""
    step = _Step(Snapshot(learner.module), list(trained), {})

    def note(layer: nn.Module, name: str, weight: nn.Parameter) -> None:
        step.made[weight] = f"{type(layer).__name__}.{name}"

    inspected = patch.object(learner, "inspect", partial(_check_call, step))
    with inspected, register_module_parameter_registration_hook(note):
        yield


def _check_call(step: _Step, returned: Any, y: Tensor, penalty: Tensor | None) -> None:
    module = step.before.root
    after, graph = Snapshot(module), _graph(y, penalty)
    _check_weights(step, after, _leaves(graph))
    for name, layer in module.named_modules():
        if penalty is None and penalty_method(layer):
            raise BrokenRule(
                f"its layer {name} has a penalty(), which training would drop; give the model "
                "itself a method penalty() that returns the sum"
            )
    losses = {
        f"its output{path}" if path.startswith("[") else f"its output.{path}": x
        for x, path in _possible_losses(Snapshot(returned), dimensions=1)
    }
    losses |= {path: x for x, path in _possible_losses(after, 0) if id(x) not in step.before.paths}
    for name, x in losses.items():
        if x.grad_fn not in graph and not _is_harmless(x, penalty, step.trained):
            advice = "return it from" if penalty is None else "add it to the result of"
            raise BrokenRule(
                f"{name} looks like a second loss, which training would drop; {advice} a method "
                "penalty(), which is added to the loss, or detach it if it is not one"
            )


def _graph(*ends: Tensor | None) -> set[Any]:
    """Return the nodes of autograd's graph through which a gradient flows from these tensors."""
    found, todo = set(), [x.view_as(x).grad_fn for x in ends if x is not None]
    while todo:
        if (node := todo.pop()) is not None and node not in found:
            found.add(node)
            todo.extend(earlier for earlier, _ in node.next_functions)
    return found


def _leaves(graph: set[Any]) -> set[Tensor]:
    return {node.variable for node in graph if hasattr(node, "variable")}


def _check_weights(step: _Step, after: Snapshot, leaves: set[Tensor]) -> None:
    """Refuse a weight that is used and not trained. A first state that a call makes is none."""
    lasting = {x: path for x, path in step.before.tensors().items() if id(x) in after.paths}
    used = leaves | {x for x in lasting if x.is_leaf and x.requires_grad and x.grad is not None}
    stray = used - set(step.trained)
    for name, p in after.root.named_parameters():
        if p in stray:
            raise BrokenRule(
                f"it makes the parameter {name} anew after its first call, or unfreezes it, so "
                "that would never be trained"
            )
    names = [path for x, path in lasting.items() if x in stray]
    for x, path in lasting.items():  # `nn.Parameter(...) * 0.1` is no parameter.
        if not x.is_leaf and (behind := _leaves(_graph(x)) & stray - lasting.keys()):
            names.append(path)
            stray -= behind
    for x in stray - lasting.keys():
        if x in step.made:
            names.append(f"{step.made[x]} (made in forward)")
        elif isinstance(x, nn.Parameter) or x.grad is not None:
            names.append(after.paths.get(id(x), f"a weight of the shape {tuple(x.shape)}"))
    if names:
        raise unregistered_error(sorted(set(names)))


def _possible_losses(snapshot: Snapshot, dimensions: int) -> Iterator[tuple[Tensor, str]]:
    """Yield the tensors with a gradient that are named for a loss, or have so few dimensions."""
    for x, path in snapshot.tensors().items():
        named = "loss" in path.rpartition(".")[2].lower()
        if path and x.grad_fn and (x.numel() == 1 or x.ndim <= dimensions or named):
            yield x, path


def _is_harmless(loss: Tensor, penalty: Tensor | None, weights: list[Tensor]) -> bool:
    """Return whether the loss moves no weight, or the penalty is the same loss computed again."""
    if not _leaves(_graph(loss)) & set(weights):
        return True
    if penalty is None or not penalty.requires_grad:
        return False

    def gradient(x: Tensor) -> Tensor:
        moving = [w for w in weights if w.requires_grad]
        parts = torch.autograd.grad(x.sum(), moving, retain_graph=True, materialize_grads=True)
        return torch.cat([as_real(part).flatten() for part in parts]).double()

    with suppress(RuntimeError):  # Reentrant checkpointing allows no such gradient.
        a, b = gradient(loss), gradient(penalty)
        return bool((a @ b).abs() >= PARALLEL * a.norm() * b.norm())
    return False
