"""Importing our `models` and `data` where a user has modules of the same names.

A notebook, or a Ray worker, has the user's folder first on its path, and `models.py` is a likely
name there. Inside `our_packages` those names are ours; outside it they stay the user's.
"""

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ExtensionFileLoader, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
INTERNAL = ("models", "data")  # in the order in which they import each other
# Our packages, also as the file names of frames spell them where they were imported through a link.
PACKAGE_FOLDERS = {
    root / name
    for root in (ROOT, Path(__file__).absolute().parents[2])
    for name in ("study", *INTERNAL)
    if (root / name).resolve() == ROOT / name
}

_set_aside: dict[str, ModuleType] = {}


def _is_shadowed(name: str) -> bool:
    spec = sys.modules[name].__spec__ if name in sys.modules else importlib.util.find_spec(name)
    return not (spec and spec.origin and Path(spec.origin).resolve().parent == ROOT / name)


def _take_internal() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] in INTERNAL]
    return {name: sys.modules.pop(name) for name in names}


def remember_our_packages() -> None:
    """Note our packages before the user's take their names, so that `our_packages` finds them."""
    ours = [name for name in INTERNAL if name in sys.modules and not _is_shadowed(name)]
    _set_aside.update({n: x for n, x in sys.modules.copy().items() if n.partition(".")[0] in ours})


@contextmanager
def our_packages() -> Iterator[None]:
    if not any(map(_is_shadowed, INTERNAL)):
        yield
        return
    theirs = _take_internal()
    sys.modules.update(_set_aside)
    try:
        for name in INTERNAL:
            if name not in sys.modules:
                spec = PathFinder.find_spec(name, [str(ROOT)])
                assert spec and spec.loader
                sys.modules[name] = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(sys.modules[name])
        yield
    finally:
        _set_aside.update(_take_internal())
        sys.modules.update(theirs)


@contextmanager
def postponed_import(name: str, **known: object) -> Iterator[None]:
    """Put off a module's import until a name beyond the `known` ones is asked of it."""
    stand_in = ModuleType(name)

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def real(attribute: str) -> object:
        if attribute.startswith("__") and attribute not in ("__all__", "__path__"):
            raise AttributeError(attribute)  # `inspect` asks every module for its file.
        # Each `from module import name` asks for the path too, but only to look for submodules.
        if attribute == "__path__" and sys._getframe(1).f_code.co_name != "_find_and_load_unlocked":
            return []
        withdraw()
        return getattr(importlib.import_module(name), attribute)

    vars(stand_in).update(known, __getattr__=real)
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        withdraw()


@cache
def import_alone(package: str, compiled: str) -> ModuleType:
    """Import a compiled module without its slow package, or else the package, which exports it."""
    parent = None if package in sys.modules else importlib.util.find_spec(package)
    folders = parent.submodule_search_locations if parent else None
    spec = PathFinder.find_spec(f"{package}.{compiled}", folders) if folders else None
    if not (spec and isinstance(spec.loader, ExtensionFileLoader)):
        return importlib.import_module(package)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def import_internal(reference: str) -> Any:
    """Return the object that "module:name" stands for, in our own packages."""
    with our_packages():
        return pkgutil.resolve_name(reference)
