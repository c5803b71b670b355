"""Finding all the state that a model can reach, and putting it back as it was."""

import dis
import random
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from functools import cache, partial
from itertools import chain
from operator import is_
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from models.adapter import Adapter
from study.support.copies import PREFIX
from study.trial.user_code.python_state import holders
from study.trial.user_code.python_state.holders import Holder
from study.trial.user_code.python_state.ownership import is_own_class, is_own_file, is_plain
from study.trial.user_code.python_state.values import (
    GENERATORS,
    ArrayValues,
    FunctionCache,
    GeneratorState,
    TensorValues,
    Trainable,
)

ATOMS = (type(None), bool, int, float, complex, str, bytes, np.generic, torch.dtype, torch.device)
_CACHED = type(cache(id))
# These belong to the process. A trial seeds and saves the generators itself.
_GENERATORS = (torch.default_generator, np.random.mtrand._rand, vars(random)["_inst"])
_NOT_THE_MODELS = {id(x) for x in (*_GENERATORS, sys.modules, sys.path)}


class Snapshot:
    """The state that can be reached from an object, as it was when the snapshot was taken.

    Everything has a path from that object, which is the same in every process. Of global
    variables, only those count that the user's functions name.
    """

    def __init__(self, root: object, with_weights: bool = False) -> None:
        self.objects: dict[str, Any] = {}  # by path
        self.paths: dict[int, str] = {}  # by id
        self.holders: dict[str, Holder] = {}  # by path and part
        self.opaque: dict[str, object] = {}  # the objects whose state no holder can read
        self.variables: set[tuple[int, str]] = set()  # the global ones, with their namespace's id
        self._with_weights, self._files = with_weights, set[str]()
        self._queue = deque([("", root)])
        if isinstance(root, FunctionType):
            self._files.add(root.__code__.co_filename)
        while self._queue:
            path, x = self._queue.popleft()
            if id(x) not in self.paths and id(x) not in _NOT_THE_MODELS:
                while path in self.objects:
                    path += "'"
                self.objects[path], self.paths[id(x)] = x, path
                self._visit(path, x)
        views = {holder: holder.views() for holder in self.holders.values()}
        self._unviewed = [holder for holder, found in views.items() if not found]
        self._views = list(chain.from_iterable(views.values()))
        self._note_views()

    def _note_views(self) -> None:
        self._sizes, self._seen = list(map(len, self._views)), list(chain(*self._views))

    def _changed(self, thorough: bool) -> list[Holder]:
        same_sizes = list(map(len, self._views)) == self._sizes
        if same_sizes and all(map(is_, chain(*self._views), self._seen)):
            return [holder for holder in self._unviewed if holder.changed(thorough)]
        changed = [holder for holder in self.holders.values() if holder.changed(thorough)]
        if not changed:  # The views also show what is no state, such as a module's mode.
            self._note_views()
        return changed

    def changed(self) -> bool:
        return bool(self._changed(thorough=False))

    def restore(self, thorough: bool = False) -> bool:
        """Undo all changes, and return whether there were any."""
        changed = self._changed(thorough)
        for holder in changed:
            holder.restore()
        return bool(changed)

    def tensors(self) -> dict[str, Tensor]:
        return {path: x for path, x in self.objects.items() if isinstance(x, Tensor)}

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
                self.holders[f"{path}:values"] = ArrayValues(x)
        elif isinstance(x, GENERATORS) and not isinstance(x, random.SystemRandom):
            self.holders[f"{path}:values"] = GeneratorState(x)
        elif isinstance(x, type):
            self._visit_class(path, x)
        elif isinstance(x, FunctionType):
            self._visit_function(path, x)
        elif isinstance(x, _CACHED) and is_own_file(_file_of(x.__wrapped__)):
            self.holders[f"{path}:cache"] = FunctionCache(x)
        elif isinstance(x, MethodType | partial | property | staticmethod | classmethod):
            for name in ("__self__", "__func__", "func", "args", "keywords", "fget"):
                self._follow(f"{path}.{name}", getattr(x, name, None))
        elif not isinstance(x, ModuleType | Enum):
            self._visit_object(path, x)

    def _visit_tensor(self, path: str, x: Tensor) -> None:
        if nn.parameter.is_lazy(x) or x.layout != torch.strided or x.is_meta or x.is_nested:
            return
        if isinstance(x, nn.Parameter):
            self.holders[f"{path}:trainable"] = Trainable(x)
        if self._with_weights or not isinstance(x, nn.Parameter):
            self.holders[f"{path}:values"] = TensorValues(x)

    def _visit_object(self, path: str, x: Any) -> None:
        kind = type(x)
        if isinstance(x, nn.Module):
            for part in ("_parameters", "_buffers", "_modules"):
                self._hold(path, part, holders.Items(vars(x)[part]))
            self._hold(path, "transient", holders.Members(x._non_persistent_buffers_set))
            hooks = self.holders[f"{path}:hooks"] = holders.Hooks(x)
            for i, hook in enumerate(filter(_came_with_the_model, hooks.saved.values())):
                self._follow(f"{path}.hooks[{i}]", hook)
        if isinstance(x, tuple):
            for i, element in enumerate(x):
                self._follow(f"{path}[{i}]", element)
        elif container := holders.container_holder(x):
            self._hold(path, "items", container)
        elif not is_plain(kind):
            self.opaque[path] = x
        if is_plain(kind):
            self._hold(path, "attributes", holders.Attributes(x))
            self._follow(kind.__name__, kind)

    def _visit_class(self, path: str, kind: type) -> None:
        if not is_own_class(kind) or issubclass(kind, Enum):
            return
        self._hold(path, "attributes", holders.ClassAttributes(kind))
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
        if not is_own_file(code.co_filename) and code.co_filename not in self._files:
            return
        self._hold(path, "attributes", holders.Attributes(function))
        self._follow(f"{path}.__defaults__", function.__defaults__)
        self._follow(f"{path}.__kwdefaults__", function.__kwdefaults__)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self.paths:
                self.paths[id(cell)] = f"{path}.{name}"
                self._hold_variable(f"{path}.{name}", holders.Cell(cell))
        names = [name for name in dict.fromkeys(_names(code)) if not name.startswith("__")]
        for namespace in _namespaces(function, names):
            for name in names:
                exists = name in namespace and not isinstance(namespace[name], ModuleType)
                if (exists or name in _assigned(code)) and (
                    id(namespace),
                    name,
                ) not in self.variables:
                    self.variables.add((id(namespace), name))
                    variable = holders.Global(namespace, name)
                    self._hold_variable(f"{namespace.get('__name__')}.{name}", variable)


def _file_of(function: object) -> str:
    return getattr(getattr(function, "__code__", None), "co_filename", "")


def _came_with_the_model(hook: object) -> bool:
    """Return false for a hook that someone has added to look into an opened learner."""
    return PREFIX in _file_of(hook)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _assigned(code: CodeType) -> set[str]:
    """Return the names that the code may create, as global variables or in another module."""
    stores = (x for x in dis.get_instructions(code) if x.opname in ("STORE_GLOBAL", "STORE_ATTR"))
    inner = (_assigned(x) for x in code.co_consts if isinstance(x, CodeType))
    return {x.argval for x in stores}.union(*inner)


def _namespaces(function: FunctionType, names: list[str]) -> list[dict[str, Any]]:
    """Return the function's globals, and those of the user's modules that it names or imports."""
    found, package = [function.__globals__], function.__globals__.get("__package__")

    def add(module: object) -> None:
        if isinstance(module, ModuleType) and is_own_file(vars(module).get("__file__")):
            found.extend([] if any(vars(module) is x for x in found) else [vars(module)])

    for name in names:
        add(sys.modules.get(name))
        add(sys.modules.get(f"{package}.{name}"))
    for namespace in found:  # It grows meanwhile.
        for name in names:
            add(namespace.get(name))
    return found


@contextmanager
def state_kept(model: Adapter) -> Iterator[None]:
    """Undo whatever the block does to the model's weights, its modes and the rest of its state."""
    modes = [(module, module.training) for module in model.modules()]
    before = Snapshot(model.module, with_weights=True)
    try:
        yield
    finally:
        before.restore(thorough=True)
        for module, training in modes:
            module.training = training
