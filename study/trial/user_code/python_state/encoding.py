"""The JSON form of Python values, for results that may be passed on to others.

Encoding refuses private text. Decoding imports nothing, calls no constructor of the user's, and can
name no function.
"""

import base64
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from enum import Enum
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from study.support.privacy.placeholders import is_private
from study.trial.tensors import from_bytes, to_bytes
from study.trial.user_code.python_state.holders import CONTAINERS, Attributes, Holder, Items
from study.trial.user_code.python_state.snapshot import is_plain

MOST_BYTES = 50_000_000  # of tensors and arrays. A safetensors header may have 100 MB.
_CONTAINERS = (*CONTAINERS, OrderedDict, defaultdict, Counter)
_VALUES = (bool, int, float, complex, str, bytes, tuple, frozenset, Enum)


class Unsavable(Exception):
    """A value has no encoding."""


def _holders(x: object) -> list[Holder]:
    items: list[Holder] = [Items(x)] if isinstance(x, CONTAINERS) else []
    return [*items, Attributes(x)] if is_plain(type(x)) else items


def _is_saved_by_parts(kind: object) -> bool:
    return isinstance(kind, type) and (kind in _CONTAINERS or is_plain(kind))


class Encoder:
    """A writer of values. An object in `paths` is written as its path, and any other only once."""

    def __init__(self, paths: dict[int, str]) -> None:
        self.paths = paths  # by id
        self.written: dict[int, tuple[int, object]] = {}  # by id: its number, and the object
        self.size = 0

    def encode(self, x: object) -> Any:
        """Raise `Unsavable`, and forget the attempt, if any part of the value has no encoding."""
        count, size = len(self.written), self.size
        try:
            return self._encode(x)
        except Exception as error:
            self.written, self.size = dict(list(self.written.items())[:count]), size
            raise Unsavable from error

    def _base64(self, content: bytes) -> str:
        self.size += len(content)
        if self.size > MOST_BYTES:
            raise Unsavable
        return base64.b64encode(content).decode()

    def _encode(self, x: Any) -> Any:
        if type(x) is str and is_private(x):
            raise Unsavable
        if x is None or type(x) in (bool, int, float, str):
            return x
        if id(x) in self.paths:
            return ["path", self.paths[id(x)]]
        if id(x) in self.written:
            return ["again", self.written[id(x)][0]]
        match x:
            case np.generic():
                return ["numpy number", self._encode(np.array(x))]
            case Enum():
                return ["member", self._encode(type(x)), x.name]
            case complex():
                return ["complex", x.real, x.imag]
            case bytes():
                return ["bytes", self._base64(x)]
            case torch.dtype():
                return ["name", "torch", str(x).removeprefix("torch.")]
            case torch.device():
                return ["device", x.type != "cpu"]
            case type() if _look_up(x.__module__, x.__qualname__) is x:
                return ["name", x.__module__, x.__qualname__]
            case tuple() | frozenset():
                return ["immutable", self._encode(type(x)), list(map(self._encode, x))]
        self.written[id(x)] = len(self.written), x
        if type(x) is Tensor:
            return ["tensor", self._base64(to_bytes({"": x.detach().cpu()})), not x.is_cpu]
        if type(x) is np.ndarray and not x.dtype.hasobject and not x.dtype.names:
            return ["array", x.dtype.str, x.shape, self._base64(x.tobytes())]
        if isinstance(x, nn.Module | type) or not _is_saved_by_parts(type(x)):
            raise Unsavable
        option = getattr(x, "maxlen", None) if isinstance(x, deque) else None
        option = x.default_factory if isinstance(x, defaultdict) else option
        made = [self._encode(type(x)), self._encode(option)]
        parts = [[list(map(self._encode, item)) for item in h.saved.items()] for h in _holders(x)]
        return ["object", *made, parts]


def _look_up(module: str, name: str) -> Any:
    """Return a dtype, or a class whose objects only hold values."""
    x: Any = reduce(getattr, name.split("."), sys.modules[module])
    holds_values = isinstance(x, type) and (issubclass(x, _VALUES) or _is_saved_by_parts(x))
    if not holds_values and not isinstance(x, torch.dtype):
        raise ValueError(f"{module}.{name} is no class whose objects are saved")
    return x


class Decoder:
    """A reader of values, which must come in the order in which one `Encoder` wrote them."""

    def __init__(self, objects: dict[str, Any], device: torch.device) -> None:
        self.objects, self.device = objects, device
        self.read: list[object] = []

    def decode(self, encoded: Any) -> Any:
        match encoded:
            case ["path", path]:
                return self.objects[path]
            case ["again", number]:
                return self.read[number]
            case ["numpy number", array]:
                return self.decode(array)[()]
            case ["member", kind, name]:
                return self.decode(kind)[name]
            case ["complex", real, imaginary]:
                return complex(real, imaginary)
            case ["bytes", text]:
                return base64.b64decode(text)
            case ["name", module, name]:
                return _look_up(module, name)
            case ["device", on_gpu]:
                return self.device if on_gpu else torch.device("cpu")
            case ["immutable", kind, elements]:
                kind, elements = self.decode(kind), list(map(self.decode, elements))
                if kind is torch.Size:
                    return torch.Size(elements)
                base: Any = tuple if issubclass(kind, tuple) else frozenset
                return base.__new__(kind, elements)
            case ["tensor", text, on_gpu]:
                x = from_bytes(base64.b64decode(text))[""]
                self.read.append(x.to(self.device if on_gpu else "cpu", copy=True))
                return self.read[-1]
            case ["array", dtype, shape, text]:
                self.read.append(np.frombuffer(base64.b64decode(text), dtype).reshape(shape).copy())
                return self.read[-1]
            case ["object", kind, option, parts]:
                return self._object(kind, option, parts)
        return encoded

    def _object(self, encoded_kind: Any, encoded_option: Any, parts: list[Any]) -> object:
        number = len(self.read)
        self.read.append(None)
        kind, option = self.decode(encoded_kind), self.decode(encoded_option)
        if not _is_saved_by_parts(kind):
            raise ValueError(f"{kind} is no class whose objects are saved")
        # A `__new__` that is written in Python is a static method, and is passed over.
        makers = (vars(base)["__new__"] for base in kind.__mro__ if "__new__" in vars(base))
        native_new = next(f for f in makers if not isinstance(f, staticmethod))
        x = self.read[number] = native_new(kind)
        if isinstance(x, deque):
            deque.__init__(x, (), option)
        if isinstance(x, defaultdict):
            x.default_factory = option
        for holder, items in zip(_holders(x), parts, strict=True):
            holder.write({self.decode(key): self.decode(value) for key, value in items})
        return x
