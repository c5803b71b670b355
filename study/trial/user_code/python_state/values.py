"""State that changes in place, as in tensors, arrays and generators, and is compared by value."""

import hashlib
import io
import pickle
import random
import warnings
from collections.abc import Iterator
from types import FunctionType, ModuleType

import numpy as np
import torch
from torch import Tensor, nn

from study.trial.user_code.python_state.holders import Contents, Holder

LARGE = 2**14  # elements of a tensor, above which a quick comparison goes by its version counter


class Trainable(Holder):
    """Whether a parameter is frozen. Its values are the optimizer's to change."""

    def read(self) -> Contents:
        return {"requires_grad": self.target.requires_grad}

    def write(self, contents: Contents) -> None:
        self.target.requires_grad = contents["requires_grad"]


def same_values(a: Tensor, b: Tensor) -> bool:
    if (a.shape, a.dtype, a.device) != (b.shape, b.dtype, b.device):
        return False
    return a.equal(b) or bool(((a == b) | (a.isnan() & b.isnan())).all())


class TensorValues(Holder):
    def __init__(self, target: Tensor) -> None:
        super().__init__(target)
        self.mark = self._mark()

    def _mark(self) -> tuple[int, int] | None:
        x = self.target
        return (x._version, x.data_ptr()) if x.numel() > LARGE and not x.is_inference() else None

    def read(self) -> Contents:
        return {"value": self.target.detach().clone()}

    def changed(self, thorough: bool = False) -> bool:
        if not thorough and self.mark and self.mark == self._mark():
            return False
        return not same_values(self.target.detach(), self.saved["value"])

    def write(self, contents: Contents) -> None:
        x, value = self.target, contents["value"]
        if (x.shape, x.dtype) == (value.shape, value.dtype):
            x.data.copy_(value)
        else:
            x.data = value.to(x.device, copy=True)
        self.mark = None


class ArrayValues(Holder):
    def read(self) -> Contents:
        return {"value": self.target.copy()}

    def changed(self, thorough: bool = False) -> bool:
        return bool(self.target.tobytes() != self.saved["value"].tobytes())

    def write(self, contents: Contents) -> None:
        self.target[...] = contents["value"]


class FunctionCache(Holder):
    """A cache from `functools`. Its entries cannot be read, so restoring it empties it."""

    def read(self) -> Contents:
        return {"misses": self.target.cache_info().misses}

    def changed(self, thorough: bool = False) -> bool:
        return self.read() != self.saved

    def write(self, contents: Contents) -> None:
        self.target.cache_clear()


GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


class GeneratorState(Holder):
    def read(self) -> Contents:
        match self.target:
            case torch.Generator():
                return {"value": self.target.get_state().numpy()}
            case np.random.Generator():
                return {"value": self.target.bit_generator.state}
            case np.random.RandomState():
                return {"value": self.target.get_state(legacy=False)}
        return {"value": self.target.getstate()}

    def changed(self, thorough: bool = False) -> bool:
        return _digest(self.read()) != _digest(self.saved)

    def write(self, contents: Contents) -> None:
        match self.target:
            case torch.Generator():
                self.target.set_state(torch.tensor(contents["value"]))
            case np.random.Generator():
                self.target.bit_generator.state = contents["value"]
            case np.random.RandomState():
                self.target.set_state(contents["value"])
            case _:
                self.target.setstate(contents["value"])


class _Pickler(pickle.Pickler):
    def persistent_id(self, x: object) -> int | None:
        by_identity = FunctionType | type | ModuleType | nn.Module | nn.Parameter
        return id(x) if isinstance(x, by_identity) else None


def _digest(x: object) -> bytes:
    with warnings.catch_warnings(action="ignore"):
        _Pickler(pickled := io.BytesIO()).dump(x)
    return hashlib.sha256(pickled.getvalue()).digest()


def fingerprint(x: object) -> object:
    """Return a value that changes when an object does whose state we cannot read or write.

    An iterator that shows nothing of its state counts as changed, and a lock or a file does not.
    """
    try:
        return _digest(x)
    except Exception:
        return object() if isinstance(x, Iterator) and not isinstance(x, io.IOBase) else None
