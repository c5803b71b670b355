"""The search for all the state that a model can reach, and the means to put it back as it was."""

import dataclasses
import dis
import random
import sys
import sysconfig
from argparse import Namespace
from collections import UserDict, UserList, deque
from collections.abc import Callable
from enum import Enum
from functools import cache, partial
from itertools import chain
from operator import is_
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from study.support.imports import INTERNAL, PACKAGE_FOLDERS
from study.support.paths import COPY_PREFIX
from study.trial.user_code.python_state import holders
from study.trial.user_code.python_state.holders import Holder, OneAttribute, Value

ATOMS = (type(None), bool, int, float, complex, str, bytes, np.generic, torch.dtype, torch.device)
REGISTRIES = ("_parameters", "_buffers", "_modules")  # the dictionaries of a torch module
_CACHED = type(cache(id))
# These belong to the process. A trial seeds and saves the generators itself.
_GENERATORS = (torch.default_generator, np.random.mtrand._rand, vars(random)["_inst"])
_SKIPPED = {id(x) for x in (*_GENERATORS, sys.modules, sys.path)}
_FRAMEWORKS = ("torch", "transformers", "pytorch_lightning", "lightning", "torchmetrics")
# The objects of these hold nothing but their attributes.
_PLAIN_MODULES = ("transformers.", "torch.distributions.", "torch.optim.")
_PLAIN_CLASSES = (nn.Module, SimpleNamespace, Namespace, UserDict, UserList)
_LIBRARIES = (Path(sysconfig.get_path("stdlib")), *PACKAGE_FOLDERS)
# mypy does not take classes to be hashable.
_cached_by_class: Callable[[Callable[[type], bool]], Callable[[type], bool]] = cache


@cache
def _is_user_file(file: str | None) -> bool:
    if not file or file.startswith("<"):
        return False
    if COPY_PREFIX in file:
        return True
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not installed and not any(Path(file).is_relative_to(x) for x in _LIBRARIES)


@_cached_by_class
def _is_user_class(kind: type) -> bool:
    """Return whether the user wrote a class. Any layer from outside large frameworks counts too."""
    methods = (x for x in vars(kind).values() if isinstance(x, FunctionType))
    if any(_is_user_file(x.__code__.co_filename) for x in methods):
        return True
    module, package = sys.modules.get(kind.__module__), kind.__module__.partition(".")[0]
    if module is None or _is_user_file(getattr(module, "__file__", None)):
        return True
    if package in INTERNAL:  # A module of the user's may have the name of one of ours.
        return getattr(module, kind.__name__, None) is not kind
    return issubclass(kind, nn.Module) and package not in (*_FRAMEWORKS, *sys.stdlib_module_names)


@_cached_by_class
def is_plain(kind: type) -> bool:
    """Return whether the state of a class's objects is their attributes, which are safe to set."""
    return (
        issubclass(kind, _PLAIN_CLASSES)
        or kind.__module__.startswith(_PLAIN_MODULES)
        or dataclasses.is_dataclass(kind)
        or _is_user_class(kind)
    )


class Snapshot:
    """The state that can be reached from an object, as it was when the snapshot was taken.

    Everything has a path from that object, which is the same in every process. Of global
    variables, only those count that the user's functions name.
    """

    def __init__(self, root: Any, with_weights: bool = False) -> None:
        self.root, self.with_weights = root, with_weights
        self.objects: dict[str, Any] = {}  # by path
        self.paths: dict[int, str] = {}  # by id
        self.holders: dict[str, Holder] = {}  # by place, which is "path:part"
        self.opaque: dict[str, object] = {}  # the objects whose state no holder can read
        self.variables: set[tuple[int, str]] = set()  # the global ones, with their namespace's id
        # Functions from these files are followed as the user's are, even if they are installed.
        self._files = {root.__code__.co_filename} if isinstance(root, FunctionType) else set()
        self._queue = deque([("", root)])
        while self._queue:
            path, x = self._queue.popleft()
            if id(x) not in self.paths and id(x) not in _SKIPPED:
                while path in self.objects:
                    path += "'"
                self.objects[path], self.paths[id(x)] = x, path
                self._visit(path, x)
        views = {holder: holder.views() for holder in self.holders.values()}
        self._without_views = [holder for holder, found in views.items() if not found]
        self._views = list(chain.from_iterable(views.values()))
        self._remember_views()

    def _remember_views(self) -> None:
        self._sizes, self._seen = list(map(len, self._views)), list(chain(*self._views))

    def changed(self, thorough: bool = False) -> list[Holder]:
        """Return the holders that have changed. Only a `thorough` search reads large tensors."""
        same_sizes = list(map(len, self._views)) == self._sizes
        if same_sizes and all(map(is_, chain(*self._views), self._seen)):
            return [holder for holder in self._without_views if holder.changed(thorough)]
        changed = [holder for holder in self.holders.values() if holder.changed(thorough)]
        if not changed:  # The views also show what is no state, such as a module's mode.
            self._remember_views()
        return changed

    def restore(self, thorough: bool = False) -> bool:
        """Undo all changes, and return whether there were any."""
        changed = self.changed(thorough)
        for holder in changed:
            holder.write(holder.saved)
        return bool(changed)

    def tensors(self) -> dict[Tensor, str]:
        """Return all tensors, with their paths."""
        return {x: path for path, x in self.objects.items() if isinstance(x, Tensor)}

    def _follow(self, path: str, x: object) -> None:
        if not isinstance(x, ATOMS):
            self._queue.append((path.removeprefix("."), x))

    def _hold(self, path: str, part: str, holder: Holder) -> None:
        self.holders[f"{path}:{part}"] = holder
        for i, (key, x) in enumerate(holder.saved.items()):
            if part != "items":
                self._follow(f"{path}.{key}", x)
            elif not isinstance(x, ATOMS):
                self._follow(f"{path}[{key if type(key) in (str, int) else i!r}]", x)

    def _hold_variable(self, path: str, holder: Holder) -> None:
        while f"{path}:variable" in self.holders:
            path += "'"
        self.holders[f"{path}:variable"] = holder
        self._follow(path, holder.saved.get("value"))

    def _visit(self, path: str, x: Any) -> None:
        if isinstance(x, Tensor):
            self._visit_tensor(path, x)
        elif isinstance(x, np.ndarray) and not x.dtype.hasobject:
            if x.flags.writeable:
                self.holders[f"{path}:values"] = Value(x, x.copy, partial(x.__setitem__, ...))
        elif holder := holders.generator_holder(x):
            self.holders[f"{path}:values"] = holder
        elif isinstance(x, type):
            self._visit_class(path, x)
        elif isinstance(x, FunctionType):
            self._visit_function(path, x)
        elif isinstance(x, _CACHED) and _is_user_file(_file_of(x.__wrapped__)):
            # The entries of a cache cannot be read, so restoring it empties it.
            holder = Value(x, lambda: x.cache_info().misses, lambda _: x.cache_clear())
            self.holders[f"{path}:cache"] = holder
        elif isinstance(x, MethodType | partial | property | staticmethod | classmethod):
            for name in ("__self__", "__func__", "func", "args", "keywords", "fget"):
                self._follow(f"{path}.{name}", getattr(x, name, None))
        elif not isinstance(x, ModuleType | Enum):
            self._visit_object(path, x)

    def _visit_tensor(self, path: str, x: Tensor) -> None:
        if nn.parameter.is_lazy(x) or x.layout != torch.strided or x.is_meta or x.is_nested:
            return
        if isinstance(x, nn.Parameter):
            self.holders[f"{path}:trainable"] = OneAttribute(x, "requires_grad", "requires_grad")
        if self.with_weights or not isinstance(x, nn.Parameter):
            self.holders[f"{path}:values"] = holders.TensorValues(x)

    def _visit_object(self, path: str, x: Any) -> None:
        kind = type(x)
        if isinstance(x, nn.Module):
            for part in REGISTRIES:
                self._hold(path, part, holders.Items(vars(x)[part]))
            self._hold(path, "transient", holders.Items(x._non_persistent_buffers_set))
            self.holders[f"{path}:pre-hooks"] = holders.Hooks(x._forward_pre_hooks)
            self.holders[f"{path}:hooks"] = holders.Hooks(x._forward_hooks)
            hooks = *x._forward_pre_hooks.values(), *x._forward_hooks.values()
            # Other hooks have been added to look into an opened learner.
            for i, hook in enumerate(h for h in hooks if COPY_PREFIX in _file_of(h)):
                self._follow(f"{path}.hooks[{i}]", hook)
        if isinstance(x, tuple):
            for i, element in enumerate(x):
                self._follow(f"{path}[{i}]", element)
        elif isinstance(x, holders.CONTAINERS):
            self._hold(path, "items", holders.Items(x))
        elif not is_plain(kind):
            self.opaque[path] = x
        if is_plain(kind):
            self._hold(path, "attributes", holders.Attributes(x))
            self._follow(kind.__name__, kind)

    def _visit_class(self, path: str, kind: type) -> None:
        if not _is_user_class(kind) or issubclass(kind, Enum):
            return
        self._hold(path, "attributes", holders.Attributes(kind))
        for name, x in vars(kind).items():
            if isinstance(x, FunctionType):
                self._follow(f"{path}.{name}", x)
                if x.__module__ == kind.__module__ and not hasattr(x, "__wrapped__"):
                    self._files.add(x.__code__.co_filename)
        for base in kind.__bases__:
            self._follow(base.__name__, base)

    def _visit_function(self, path: str, function: FunctionType) -> None:
        self._follow(f"{path}.__wrapped__", getattr(function, "__wrapped__", None))
        code = function.__code__
        if not _is_user_file(code.co_filename) and code.co_filename not in self._files:
            return
        self._hold(path, "attributes", holders.Attributes(function))
        self._follow(f"{path}.__defaults__", function.__defaults__)
        self._follow(f"{path}.__kwdefaults__", function.__kwdefaults__)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self.paths:
                self.paths[id(cell)] = f"{path}.{name}"
                self._hold_variable(f"{path}.{name}", OneAttribute(cell, "cell_contents", "value"))
        names = _names(code)
        for namespace in _namespaces(function, names):
            for name, assigned in names.items():
                exists = name in namespace and not isinstance(namespace[name], ModuleType)
                if (exists or assigned) and (id(namespace), name) not in self.variables:
                    self.variables.add((id(namespace), name))
                    variable = holders.Global(namespace, name)
                    self._hold_variable(f"{namespace.get('__name__')}.{name}", variable)


def _file_of(function: object) -> str:
    return getattr(getattr(function, "__code__", None), "co_filename", "")


@cache
def _names(code: CodeType) -> dict[str, bool]:
    """Return the names in some code, and whether it may create each, here or in another module."""
    stores = (x for x in dis.get_instructions(code) if x.opname in ("STORE_GLOBAL", "STORE_ATTR"))
    names = dict.fromkeys(code.co_names, False) | {x.argval: True for x in stores}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            names |= {name: names.get(name) or stored for name, stored in _names(inner).items()}
    return {name: stored for name, stored in names.items() if not name.startswith("__")}


def _namespaces(function: FunctionType, names: dict[str, bool]) -> list[dict[str, Any]]:
    """Return the function's globals, and those of the user's modules that it names or imports."""
    found, package = [function.__globals__], function.__globals__.get("__package__")

    def add(module: object) -> None:
        is_new = isinstance(module, ModuleType) and not any(vars(module) is x for x in found)
        if is_new and _is_user_file(vars(module).get("__file__")):
            found.append(vars(module))

    for name in names:
        add(sys.modules.get(name))
        add(sys.modules.get(f"{package}.{name}"))
    for namespace in found:  # The list grows meanwhile.
        for name in names:
            add(namespace.get(name))
    return found
