"""Calling a Python function as a compiled kernel, and deciding where kernels serve."""

import ctypes
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage

from models.compiler.arrays import KINDS, Array, Scratch
from models.compiler.target import SYMBOL, Target, host, load
from models.compiler.values import WRITING, Code, Index, Vector, emit, splat

_TARGET = ContextVar[Target | None]("target", default=None)


@contextmanager
def compiled_kernels(target: Target | None = None) -> Iterator[None]:
    """Let compiled kernels serve float32 on the CPU.

    Elsewhere, as in a model that a user has opened, only torch's operations run.
    """
    token = _TARGET.set(target or host())
    try:
        yield
    finally:
        _TARGET.reset(token)


def is_compiled(*tensors: Tensor | None) -> bool:
    """Return whether compiled kernels serve these tensors."""
    return _TARGET.get() is not None and all(
        x is None or (x.is_cpu and x.dtype is torch.float32) for x in tensors
    )


def is_learning_on_gpu(x: Tensor) -> bool:
    """Return whether a GPU will take x's gradient, for which some equations have a faster form."""
    return x.is_cuda and x.requires_grad and torch.is_grad_enabled()


def lane_count() -> int:
    return (_TARGET.get() or host()).lanes


class Workspace(NamedTuple):
    """The memory that a kernel receives as a `Scratch`."""

    tensor: Tensor


def workspace(*shape: int) -> Workspace:
    return Workspace(torch.empty(*shape, lane_count(), dtype=torch.float32, device="cpu"))


class Launch(NamedTuple):
    """A call of a kernel."""

    module: str  # A profile groups kernels by the module that defines them.
    function: Callable[[object], None]
    words: list[int]  # the arguments
    tensors: dict[int, Tensor]  # by the place of their address among the words

    def run(self) -> None:
        self.function(struct.pack(f"{len(self.words)}q", *self.words))
        if listener := LISTENER.get():
            listener(self)

    def bind(
        self, storage_of: Callable[[Tensor], UntypedStorage] = Tensor.untyped_storage
    ) -> "BoundLaunch":
        """Return the same call, perhaps on other memory."""
        words: Any = (ctypes.c_int64 * len(self.words))(*self.words)
        storages = list(map(storage_of, self.tensors.values()))
        for (place, x), storage in zip(self.tensors.items(), storages, strict=True):
            words[place] = storage.data_ptr() + x.storage_offset() * x.itemsize
        return BoundLaunch(self.module, self.function, words, storages)


@dataclass
class BoundLaunch:
    """A call of a kernel that can be repeated, as it keeps alive all that it refers to."""

    module: str
    function: Any
    words: Any
    owned: list[Any]

    def __call__(self) -> None:
        self.function(self.words)


# A recording sets this to hear of each launch, as torch does not see them.
LISTENER = ContextVar[Callable[[Launch], None] | None]("listener", default=None)


class Kernel:
    """A function that is compiled at its first call with each kind of arguments.

    It receives tensors as `Array`s, floats as `Vector`s and integers as `Index`es, also in lists.
    Their sizes and values may change from call to call. Keyword arguments and None reach it as they
    are, and so each value of theirs is compiled apart.
    """

    def __init__(self, body: Callable[..., None]) -> None:
        self.body = body

    def __call__(self, *arguments: Any, **constants: Hashable) -> None:
        self.prepare(*arguments, **constants).run()

    def prepare(self, *arguments: Any, **constants: Hashable) -> Launch:
        words, tensors = list[int](), dict[int, Tensor]()
        kinds = _encode(arguments, words, tensors)
        function = _compiled(self.body, kinds, tuple(constants.items()), _TARGET.get() or host())
        return Launch(self.body.__module__, function, words, tensors)


def _encode(x: Any, words: list[int], tensors: dict[int, Tensor]) -> Hashable:
    """Append an argument to the words, and return what the compiled code assumes about it."""
    if isinstance(x, Tensor):
        assert x.is_cpu and not x.is_neg()
        tensors[len(words)], shape, strides = x, x.shape, x.stride()
        words += x.data_ptr(), *shape, *strides
        last = strides[-1] if shape and shape[-1] > 1 else 1
        return "array", KINDS[x.dtype], len(shape), last if last <= 1 else None
    if isinstance(x, Workspace):
        return "scratch", _encode(x.tensor, words, tensors)
    if isinstance(x, Sequence):
        return "list", *(_encode(each, words, tensors) for each in x)
    if isinstance(x, float):
        words += struct.unpack("q", struct.pack("d", x))
        return ("float",)
    if isinstance(x, int):
        words.append(x)
        return ("integer",)
    assert x is None
    return None


def _decode(kind: Any, read: Callable[[str], str], lanes: int) -> Any:
    match kind:
        case "array", element, ndim, last:
            address = read("ptr")
            shape, strides = ([Index(read("i64")) for _ in range(ndim)] for _ in range(2))
            known = [last] if ndim and last is not None else strides[-1:]
            return Array(address, shape, [*strides[:-1], *known], element)
        case "scratch", inner:
            array = _decode(inner, read, lanes)
            array.strides = [*array.strides[:-2], lanes, 1]
            return Scratch(array)
        case "list", *kinds:
            return [_decode(each, read, lanes) for each in kinds]
        case ("float",):
            return Vector(splat(emit(f"fptrunc double {read('double')} to float"), "float"))
        case ("integer",):
            return Index(read("i64"))
    return None


@cache
def _compiled(
    body: Callable[..., None], kinds: Hashable, constants: Any, target: Target
) -> Callable[[object], None]:
    code, places = Code(target.lanes), iter(range(2**16))

    def read(kind: str) -> str:
        word = emit(f"getelementptr i64, ptr %words, i64 {next(places)}")
        return emit(f"load {kind}, ptr {word}")

    token = WRITING.set(code)
    try:
        body(*_decode(kinds, read, target.lanes), **dict(constants))
    finally:
        WRITING.reset(token)
    head = f"define void {SYMBOL}(ptr noalias %words) nounwind {{"
    return load("\n".join([head, *code.allocations, *code.lines, "ret void", "}"]), target)
