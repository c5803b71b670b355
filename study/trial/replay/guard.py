"""Noticing when a value that a recorded step read from Python has changed.

A tape holds shapes, numbers and addresses as they were when it was recorded. Nobody declares which
of them can change. A guard takes every name in the project's code that the step ran, and watches
whatever those names reach, on any object, from the step's function and from that code's globals.

It sees attributes of objects and classes, global and closure variables, the values in containers,
and the memory, layout and `requires_grad` of tensors. It does not see attributes that are read only
by `getattr`, by a library or in a GPU's backward pass, nor slots, nor the contents of arrays.
"""

import gc
import sys
from collections.abc import Callable, Mapping
from functools import partial
from operator import call, is_
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from torch import Tensor

Trace = list[tuple[CodeType, dict[str, Any]]]  # the functions that ran, each with its globals

PACKAGES = ("study", "data", "models")  # No other code is ever replayed.
_STATELESS = ("models.compiler", "models.kernels")  # These read only their arguments.
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")  # where a torch module keeps attributes


def _is_watched(module: str) -> bool:
    return module.partition(".")[0] in PACKAGES and not module.startswith(_STATELESS)


def run_traced(step: Callable[[], object]) -> Trace:
    """Call `step`, and return the project's functions that it ran."""
    ran, debugger = {}, sys.gettrace()

    def note(frame: Any, event: str, argument: object) -> None:
        ran[id(frame.f_code)] = frame.f_code, frame.f_globals

    sys.settrace(note)
    try:
        step()
    finally:
        sys.settrace(debugger)
    return [(code, scope) for code, scope in ran.values() if _is_watched(scope.get("__name__", ""))]


class Guard:
    """The values that a step may have read, as they were when the guard was made."""

    def __init__(self, step: Callable[[], object], trace: Trace) -> None:
        self._names = set(_MODULE_PARTS).union(*((x.co_name, *x.co_names) for x, _ in trace))
        self._getters: list[Callable[[], object]] = []
        self._namespaces: list[Mapping[str, object]] = []
        self._containers: list[object] = []
        self._tensors: list[Tensor] = []
        scopes, seen = {id(scope): scope for _, scope in trace}, {}
        found = [step, *(x for scope in scopes.values() for x in self._watch_names(scope))]
        for x in found:  # It grows on the way.
            if id(x) not in seen:
                seen[id(x)] = x
                found += self._watch(x)
        self._values, self._layouts = self._read()

    def has_changed(self) -> bool:
        (values, layouts), then = self._read(), self._values
        same = all(map(is_, values, then)) or all(map(_is_equal, values, then))
        return not same or layouts != self._layouts

    def _read(self) -> tuple[list[object], list[object]]:
        values = [*map(call, self._getters), *gc.get_referents(*self._containers)]
        layouts = [(x.data_ptr(), x.shape, x.stride(), x.requires_grad) for x in self._tensors]
        # An attribute that is added to an object may hide one of its class.
        return values, [len(values), *map(len, self._namespaces), *layouts]

    def _watch(self, x: Any) -> list[object]:
        """Watch an object, and return the objects that it holds."""
        if isinstance(x, Tensor):
            self._tensors.append(x)
        elif isinstance(x, list | tuple | set | dict | partial | MethodType | CellType):
            self._containers.append(x)
            return gc.get_referents(x)
        elif isinstance(x, FunctionType):
            return [x.__closure__, x.__defaults__]
        elif isinstance(x, type):
            return [*self._watch_names(vars(x)), *x.__bases__] if _is_watched(x.__module__) else []
        elif hasattr(x, "__dict__") and (not isinstance(x, ModuleType) or _is_watched(x.__name__)):
            return [*self._watch_names(vars(x)), type(x)]
        return []

    def _watch_names(self, namespace: Mapping[str, object]) -> list[object]:
        names = self._names.intersection(namespace)
        self._namespaces.append(namespace)
        self._getters += [partial(namespace.get, name) for name in names]
        return [namespace[name] for name in names]


def _is_equal(a: object, b: object) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str) and a == b)
