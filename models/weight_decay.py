"""Which parameters are exempt from weight decay: by a model's marks, or by what they are."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from torch import nn

from models.learner import Learner

MARK = "_no_weight_decay"
_RATES_AND_BIASES = (".log_rate", ".positions.b")  # the built-in ones that have two dimensions


def not_matrices(learner: Learner) -> set[nn.Parameter]:
    """Return the biases, the norms' gains, and the rates A and the weights D of recurrences."""
    vectors = {p for p, shape in learner.stacked_parameters() if len(shape) < 2}
    return vectors | {
        p for name, p in learner.named_parameters() if name.endswith(_RATES_AND_BIASES)
    }


def exempt_from_decay(model: nn.Module) -> set[nn.Parameter]:
    """Return the parameters that have a mark, or that a module's `no_weight_decay()` names.

    A name starts at that module, as in timm. It may be a pattern, or name a whole layer.
    """
    exempt = {p for p in model.parameters() if _is_marked(p)}
    for module in model.modules():
        if getattr(module, MARK, False) is True:
            exempt.update(module.parameters())
        keywords = (f"*{word}*" for word in _entries(module, "no_weight_decay_keywords"))
        for entry in (*_entries(module, "no_weight_decay"), *keywords):
            for name, p in module.named_parameters(remove_duplicate=False):
                if entry is p or (isinstance(entry, str) and _matches(entry, name)):
                    exempt.add(p)
    return exempt


def _is_marked(p: nn.Parameter) -> bool:
    """Return whether a parameter has Mamba's mark, or S4's."""
    return bool(getattr(p, MARK, False)) or getattr(p, "_optim", {}).get("weight_decay") == 0


def _entries(module: nn.Module, attribute: str) -> list[object]:
    """Return what a method of that name returns, or what an attribute holds."""
    found = getattr(module, attribute, None)
    found = found() if callable(found) else found
    if isinstance(found, str):
        return [found]
    return list(found) if isinstance(found, Iterable) else []


def _matches(pattern: str, name: str) -> bool:
    pattern, name = (x.replace("_orig_mod.", "") for x in (pattern, name))  # from torch.compile
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")


def copy_marks(original: nn.Module, copy: nn.Module) -> None:
    """Mark the parameters of a deep copy, which torch makes without their attributes."""
    for p, copied in zip(original.parameters(), copy.parameters(), strict=True):
        if _is_marked(p):
            setattr(copied, MARK, True)
