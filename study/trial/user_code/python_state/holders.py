"""The places in which Python code keeps state, each read and written as a dictionary."""

import hashlib
import io
import pickle
import random
import warnings
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, partial
from operator import is_
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Contents = dict[Any, Any]

CONTAINERS = (dict, list, deque, set)
# torch's own records in a module. Its weights and its layers get holders of their own.
BOOKKEEPING = {*vars(nn.Module()), "_flat_weights", "_flat_weight_refs"}
LARGE = 2**14  # elements of a tensor, above which a quick comparison goes by its version counter


class Holder:
    """A place that holds state. `saved` is what it held when the holder was made."""

    def __init__(self, target: Any) -> None:
        self.target = target
        self.saved = self.read()

    def read(self) -> Contents:
        raise NotImplementedError

    def write(self, contents: Contents) -> None:
        raise NotImplementedError

    def changed(self, thorough: bool = False) -> bool:
        now, saved = self.read(), self.saved
        return not (all(map(is_, now.values(), saved.values())) and list(now) == list(saved))

    def views(self) -> list[Collection[Any]]:
        """Return live views that show any change and are quicker to compare, if it has such."""
        return []


class Items(Holder):
    """The items of a container. A sequence has its indices as keys, and a set its members."""

    def read(self) -> Contents:
        if isinstance(x := self.target, dict):
            return dict(x.items())
        return dict.fromkeys(x) if isinstance(x, set) else dict(enumerate(x))

    def write(self, contents: Contents) -> None:
        self.target.clear()
        if isinstance(self.target, dict):
            for key, x in contents.items():
                self.target[key] = x
        elif isinstance(self.target, set):
            self.target.update(contents)
        else:
            self.target.extend(contents.values())

    def changed(self, thorough: bool = False) -> bool:
        return self.saved.keys() != x if isinstance(x := self.target, set) else super().changed()

    def views(self) -> list[Collection[Any]]:
        if isinstance(x := self.target, dict):
            return [x.keys(), x.values()] if type(x) is dict else []
        return [x]


@cache
def _slots(kind: type) -> dict[str, MemberDescriptorType]:
    slotted = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return {k: x for base in slotted for k, x in base.items() if type(x) is MemberDescriptorType}


class Attributes(Holder):
    """The attributes of a class, or of an object in its `__dict__` and its slots."""

    def __init__(self, target: Any) -> None:
        self.slots = _slots(type(target))  # type: ignore[arg-type]
        self.ignored = BOOKKEEPING if isinstance(target, nn.Module) else ()
        super().__init__(target)

    def read(self) -> Contents:
        held = getattr(self.target, "__dict__", {})
        if isinstance(self.target, type):
            return {name: x for name, x in held.items() if not name.startswith("__")}
        contents = {name: x for name, x in held.items() if name not in self.ignored}
        for name, slot in self.slots.items():
            with suppress(AttributeError):
                contents[name] = slot.__get__(self.target)
        return contents

    def write(self, contents: Contents) -> None:
        now, is_class = self.read(), isinstance(self.target, type)
        for name in now.keys() - contents.keys():
            if is_class:
                delattr(self.target, name)
            elif name in self.slots:
                self.slots[name].__delete__(self.target)
            else:
                del vars(self.target)[name]
        for name, x in contents.items():
            if name in self.slots:
                self.slots[name].__set__(self.target, x)
            elif not is_class:
                vars(self.target)[name] = x
            elif name not in now or now[name] is not x:
                setattr(self.target, name, x)

    def views(self) -> list[Collection[Any]]:
        held = getattr(self.target, "__dict__", None)
        return [] if held is None or self.slots else [held.keys(), held.values()]


class Global(Holder):
    """A global variable, which need not exist yet. An imported module is no state."""

    def __init__(self, namespace: dict[str, Any], name: str) -> None:
        self.name = name
        super().__init__(namespace)

    def read(self) -> Contents:
        if self.name not in self.target or isinstance(self.target[self.name], ModuleType):
            return {}
        return {"value": self.target[self.name]}

    def write(self, contents: Contents) -> None:
        if contents:
            self.target[self.name] = contents["value"]
        else:
            self.target.pop(self.name, None)


class OneAttribute(Holder):
    """A single attribute of a closure's cell or of a parameter. It is stored under `key`."""

    def __init__(self, target: Any, name: str, key: str) -> None:
        self.name, self.key = name, key
        super().__init__(target)

    def read(self) -> Contents:
        try:
            return {self.key: getattr(self.target, self.name)}
        except ValueError:  # The cell is empty.
            return {}

    def write(self, contents: Contents) -> None:
        if contents:
            setattr(self.target, self.name, contents[self.key])
        else:
            delattr(self.target, self.name)


class Hooks(Items):
    """The hooks before or after a module's `forward`, which a library may add on its first call."""

    def views(self) -> list[Collection[Any]]:
        return [self.target]


class TensorValues(Holder):
    def __init__(self, target: Tensor) -> None:
        super().__init__(target)
        self.version = self._version()

    def _version(self) -> tuple[int, int] | None:
        x = self.target
        return (x._version, x.data_ptr()) if x.numel() > LARGE and not x.is_inference() else None

    def read(self) -> Contents:
        return {"value": self.target.detach().clone()}

    def write(self, contents: Contents) -> None:
        x, value = self.target, contents["value"]
        if (x.shape, x.dtype) == (value.shape, value.dtype):
            x.data.copy_(value)
        else:
            x.data = value.to(x.device, copy=True)
        self.version = None

    def changed(self, thorough: bool = False) -> bool:
        if not thorough and self.version and self.version == self._version():
            return False
        return not same_values(self.target.detach(), self.saved["value"])


def same_values(a: Tensor, b: Tensor) -> bool:
    if (a.shape, a.dtype, a.device) != (b.shape, b.dtype, b.device):
        return False
    return a.equal(b) or bool(((a == b) | (a.isnan() & b.isnan())).all())


class Value(Holder):
    """The state of an array, a generator or a cache, with the functions that copy it and set it."""

    def __init__(self, target: Any, get: Callable[[], Any], put: Callable[[Any], object]) -> None:
        self.get, self.put = get, put
        super().__init__(target)

    def read(self) -> Contents:
        return {"value": self.get()}

    def write(self, contents: Contents) -> None:
        self.put(contents["value"])

    def changed(self, thorough: bool = False) -> bool:
        saved = self.saved["value"]
        if isinstance(self.target, np.ndarray):
            return bool(self.target.tobytes() != saved.tobytes())
        if type(saved) is int:  # the size of a function's cache
            return bool(self.get() != saved)
        return digest(self.get()) != digest(saved)


def generator_holder(x: object) -> Value | None:
    match x:
        case torch.Generator():
            return Value(x, lambda: x.get_state().numpy(), lambda s: x.set_state(torch.tensor(s)))
        case np.random.Generator():
            bits = x.bit_generator
            return Value(x, lambda: bits.state, partial(setattr, bits, "state"))
        case np.random.RandomState():
            return Value(x, partial(x.get_state, legacy=False), x.set_state)
        case random.Random() if not isinstance(x, random.SystemRandom):
            return Value(x, x.getstate, x.setstate)
    return None


class _Pickler(pickle.Pickler):
    def persistent_id(self, x: object) -> int | None:
        by_identity = FunctionType | type | ModuleType | nn.Module | nn.Parameter
        return id(x) if isinstance(x, by_identity) else None


def digest(x: object) -> bytes:
    with warnings.catch_warnings(action="ignore"):
        _Pickler(pickled := io.BytesIO()).dump(x)
    return hashlib.sha256(pickled.getvalue()).digest()
