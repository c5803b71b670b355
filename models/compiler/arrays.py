"""Tensors as a kernel sees them. No index is checked, so a kernel's caller must check shapes."""

from collections.abc import Sequence
from typing import Any

import torch

from models.compiler.loops import WHOLE, Integer, Lanes, loop, masked_vectors, sums
from models.compiler.values import (
    Index,
    Number,
    Variable,
    Vector,
    code,
    constants,
    emit,
    splat,
    vector,
)

KINDS = {torch.float32: "float", torch.float64: "double", torch.int64: "i64", torch.bool: "i8"}
Key = Integer | Lanes | tuple[Integer | Lanes, ...]


class Array:
    """A strided array. Only float32 and int64 can be indexed down to their values.

    Integers for all dimensions give one element, in every lane, and `Lanes` for the last gives a
    vector, with zeros in the lanes that do not exist. Fewer indices give a part of the array.
    """

    def __init__(
        self, address: str, shape: Sequence[Index], strides: Sequence[Integer], kind: str = "float"
    ) -> None:
        self.address, self.shape, self.strides, self.kind = address, shape, strides, kind

    @property
    def mT(self) -> "Array":
        (*outer, rows, columns), (*steps, down, right) = self.shape, self.strides
        return Array(self.address, [*outer, columns, rows], [*steps, right, down], self.kind)

    def part(self, index: Sequence[Integer]) -> "Array":
        """Return the part at an index, which has no dimensions if it is one element."""
        address, used = self.address, len(index)
        for place, stride in zip(index, self.strides[:used], strict=True):
            offset = emit(f"mul nsw i64 {place}, {stride}")
            address = emit(f"getelementptr {self.kind}, ptr {address}, i64 {offset}")
        return Array(address, self.shape[used:], self.strides[used:], self.kind)

    def __getitem__(self, key: Key) -> Any:
        part, lanes = self._find(key)
        if part.shape:
            return part
        if self.kind == "i64":
            return Index(emit(f"load i64, ptr {part.address}"))
        assert self.kind == "float"
        if lanes is None or self.strides[-1] == 0:
            element = Vector(splat(emit(f"load float, ptr {part.address}"), "float"))
            return element if lanes is None else lanes.only(element)
        loaded = Variable()
        for case in lanes.cases():
            loaded.set(Vector(emit(self._load(part.address, case))))
        return vector(loaded)

    def __setitem__(self, key: Key, value: Number | Index) -> None:
        part, lanes = self._find(key)
        assert not part.shape and self.kind == ("i64" if isinstance(value, Index) else "float")
        if isinstance(value, Index):
            code().lines.append(f"store i64 {value}, ptr {part.address}")
            return
        if lanes is None:
            first = emit(f"extractelement {vector(value)}, i32 0")
            code().lines.append(f"store float {first}, ptr {part.address}")
            return
        for case in lanes.cases():
            code().lines.append(self._store(vector(value), part.address, case))

    def _load(self, address: str, lanes: Lanes) -> str:
        floats, name = code().floats, "load" if self.strides[-1] == 1 else "gather"
        if name == "load" and lanes.mask is None:
            return f"load {floats}, ptr {address}, align 4"
        return f"call {floats} @llvm.masked.{name}({self._places(address, lanes)}, {vector(0)})"

    def _store(self, value: Vector, address: str, lanes: Lanes) -> str:
        name = "store" if self.strides[-1] == 1 else "scatter"
        if name == "store" and lanes.mask is None:
            return f"store {value}, ptr {address}, align 4"
        return f"call void @llvm.masked.{name}({value}, {self._places(address, lanes)})"

    def _find(self, key: Key) -> tuple["Array", Lanes | None]:
        indices: list[Any] = list(key) if type(key) is tuple else [key]
        lanes = indices[-1] if indices and isinstance(indices[-1], Lanes) else None
        assert lanes is None or len(indices) == len(self.shape)
        return self.part([x.start if isinstance(x, Lanes) else x for x in indices]), lanes

    def _places(self, address: str, lanes: Lanes) -> str:
        """Return the addresses, the alignment and the mask of a masked load or store."""
        mask, count = lanes.mask or f"{code().bits} splat (i1 true)", code().lanes
        if self.strides[-1] == 1:
            return f"ptr {address}, i32 4, {mask}"
        wide, stride = f"<{count} x i64>", splat(str(self.strides[-1]), "i64")
        offsets = emit(f"mul {wide} {stride}, {constants(range(count), 'i64')}")
        addresses = emit(f"getelementptr float, ptr {address}, {wide} {offsets}")
        return f"<{count} x ptr> {addresses}, i32 4, {mask}"


class Scratch:
    """Working memory of a kernel, in which each element is a whole vector."""

    def __init__(self, array: Array) -> None:
        self.array, self.shape = array, array.shape[:-1]

    def __getitem__(self, key: Integer | tuple[Integer, ...]) -> Any:
        indices = key if isinstance(key, tuple) else (key,)
        whole = len(indices) == len(self.shape)
        return self.array[*indices, WHOLE] if whole else Scratch(self.array[indices])

    def __setitem__(self, key: Integer | tuple[Integer, ...], value: Number) -> None:
        self.array[*(key if isinstance(key, tuple) else (key,)), WHOLE] = value

    def clear(self) -> None:
        for i in loop(self.shape[0]):
            if len(self.shape) > 1:
                self[i].clear()
            else:
                self[i] = 0.0

    def sum_into(self, row: Array) -> None:
        """Write the sum of each vector's lanes into a row of the same length."""
        (size,), count = row.shape, code().lanes
        for lanes in masked_vectors(size):
            last = size - 1
            row[lanes] = sums([self[last.at_most(lanes.start + i)] for i in range(count)])
