"""The marks by which a model exempts parameters from weight decay."""

from fnmatch import fnmatchcase

from torch import nn

MARK = "_no_weight_decay"


def exempt_from_decay(model: nn.Module) -> set[nn.Parameter]:
    """Return the parameters that have the mark, or that a module's `no_weight_decay()` names.

    A name starts at that module, as in timm. It may be a pattern, or name a whole layer.
    """
    exempt = {p for p in model.parameters() if getattr(p, MARK, False)}
    for module in model.modules():
        if getattr(module, MARK, False) is True:
            exempt.update(module.parameters())
        if not callable(listing := getattr(module, "no_weight_decay", None)):
            continue
        listed = listing() or ()
        for entry in [listed] if isinstance(listed, str) else listed:
            for name, p in module.named_parameters(remove_duplicate=False):
                if entry is p or (isinstance(entry, str) and _covers(entry, name)):
                    exempt.add(p)
    return exempt


def _covers(pattern: str, name: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")


def copy_marks(original: nn.Module, copy: nn.Module) -> None:
    """Mark the parameters of a deep copy, which torch makes without their attributes."""
    for p, copied in zip(original.parameters(), copy.parameters(), strict=True):
        if getattr(p, MARK, False):
            setattr(copied, MARK, True)
