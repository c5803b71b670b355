"""Telling the user's code, whose state we follow, from that of libraries."""

import dataclasses
import sys
import sysconfig
from argparse import Namespace
from collections import UserDict, UserList
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType, SimpleNamespace

from torch import nn

from study.support.copies import PREFIX
from study.support.imports import INTERNAL, ROOT

_FRAMEWORKS = ("torch", "transformers", "pytorch_lightning", "lightning", "torchmetrics")
# The objects of these hold nothing but their attributes.
_PLAIN_MODULES = ("transformers.", "torch.distributions.", "torch.optim.")
_PLAIN_CLASSES = (nn.Module, SimpleNamespace, Namespace, UserDict, UserList)


def _by_class(question: Callable[[type], bool]) -> Callable[[type], bool]:
    return cache(question)


@cache
def is_own_file(file: str | None) -> bool:
    if not file or file.startswith("<"):
        return False
    if PREFIX in file:
        return True
    libraries = [
        Path(sysconfig.get_path("stdlib")),
        *(ROOT / name for name in (*INTERNAL, "study")),
    ]
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not installed and not any(map(Path(file).is_relative_to, libraries))


@_by_class
def is_own_class(kind: type) -> bool:
    """Return whether the user wrote it. Any layer from outside the large frameworks counts too."""
    methods = (x for x in vars(kind).values() if isinstance(x, FunctionType))
    if any(is_own_file(x.__code__.co_filename) for x in methods):
        return True
    module, package = sys.modules.get(kind.__module__), kind.__module__.partition(".")[0]
    if module is None or is_own_file(getattr(module, "__file__", None)):
        return True
    if package in INTERNAL:  # A module of the user's may have the name of one of ours.
        return getattr(module, kind.__name__, None) is not kind
    return issubclass(kind, nn.Module) and package not in (*_FRAMEWORKS, *sys.stdlib_module_names)


@_by_class
def is_plain(kind: type) -> bool:
    """Return whether the state of its objects is their attributes, which are safe to set."""
    return (
        issubclass(kind, _PLAIN_CLASSES)
        or kind.__module__.startswith(_PLAIN_MODULES)
        or dataclasses.is_dataclass(kind)
        or is_own_class(kind)
    )
