"""The values of a kernel. Arithmetic on them writes LLVM instructions, and computes nothing.

LLVM may not reorder this arithmetic. So a kernel rounds as it is written, whatever the sizes and
addresses that it is called with.
"""

import struct
from collections.abc import Iterable
from contextvars import ContextVar
from itertools import count
from typing import Self

import numpy as np


class Code:
    """The text of the kernel that is being written."""

    def __init__(self, lanes: int) -> None:
        self.lanes, self.numbers = lanes, count()
        self.has_fast_masks = lanes == 16  # Only AVX-512 has vectors that long.
        self.floats, self.integers, self.bits = (f"<{lanes} x {x}>" for x in ("float", "i32", "i1"))
        self.allocations: list[str] = []
        self.lines: list[str] = []


WRITING = ContextVar[Code]("writing")


def code() -> Code:
    return WRITING.get()


def emit(instruction: str) -> str:
    """Add an instruction, and return the name of its result."""
    name = f"%v{next(code().numbers)}"
    code().lines.append(f"{name} = {instruction}")
    return name


def splat(scalar: str, kind: str) -> str:
    """Return a vector that holds a scalar in every lane."""
    vector = f"<{code().lanes} x {kind}>"
    first = emit(f"insertelement {vector} poison, {kind} {scalar}, i32 0")
    return emit(f"shufflevector {vector} {first}, {vector} poison, {code().integers} splat (i32 0)")


def constants(values: Iterable[int], kind: str = "i32") -> str:
    return f"<{', '.join(f'{kind} {value}' for value in values)}>"


class Index:
    """An integer of 64 bits. A sum wraps around, and a comparison gives 1 or 0."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        raise TypeError("an Index is not known until the kernel runs; branch with `only_if`")

    def __add__(self, other: "Index | int") -> "Index":
        return Index(emit(f"add i64 {self}, {other}"))

    def __sub__(self, other: "Index | int") -> "Index":
        return Index(emit(f"sub nsw i64 {self}, {other}"))

    def __mul__(self, other: "Index | int") -> "Index":
        return Index(emit(f"mul nsw i64 {self}, {other}"))

    def __floordiv__(self, other: "Index | int") -> "Index":
        return Index(emit(f"udiv i64 {self}, {other}"))

    def __lt__(self, other: "Index | int") -> "Index":
        return Index(emit(f"zext i1 {emit(f'icmp slt i64 {self}, {other}')} to i64"))

    def __gt__(self, other: "Index | int") -> "Index":
        return Index(emit(f"zext i1 {emit(f'icmp sgt i64 {self}, {other}')} to i64"))

    def __xor__(self, other: "Index") -> "Index":
        return Index(emit(f"xor i64 {self}, {other}"))

    def __or__(self, other: "Index") -> "Index":
        return Index(emit(f"or i64 {self}, {other}"))

    def __lshift__(self, places: int) -> "Index":
        return Index(emit(f"shl i64 {self}, {places}"))

    def __rshift__(self, places: int) -> "Index":
        return Index(emit(f"lshr i64 {self}, {places}"))

    __radd__, __rmul__ = __add__, __mul__

    def at_most(self, other: "Index | int") -> "Index":
        return Index(emit(f"call i64 @llvm.smin(i64 {self}, i64 {other})"))

    def at_least(self, other: "Index | int") -> "Index":
        return Index(emit(f"call i64 @llvm.smax(i64 {self}, i64 {other})"))


class Mask:
    """A truth value in each lane."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return f"{code().bits} {self.name}"

    def choose(self, if_true: "Number", if_false: "Number") -> "Vector":
        return Vector(emit(f"select {self}, {vector(if_true)}, {vector(if_false)}"))


class Vector:
    """A float32 in each lane. A product that is added to something is rounded only once."""

    def __init__(self, name: str, factors: tuple["Vector", "Vector"] | None = None) -> None:
        self.name, self.factors = name, factors

    def __str__(self) -> str:
        return f"{code().floats} {self.name}"

    def _with(self, instruction: str, other: "Number") -> str:
        return emit(f"{instruction} {vector(self)}, {vector(other).name}")

    def __add__(self, other: "Number") -> "Vector":
        if not isinstance(other, Number):
            return NotImplemented
        for product, rest in ((vector(other), vector(self)), (vector(self), vector(other))):
            if product.factors:
                return intrinsic("fmuladd", *product.factors, rest)
        return Vector(self._with("fadd", other))

    def __mul__(self, other: "Number") -> "Vector":
        if not isinstance(other, Number):
            return NotImplemented
        return Vector(self._with("fmul", other), (vector(self), vector(other)))

    def __neg__(self) -> "Vector":
        factors = self.factors and (-self.factors[0], self.factors[1])
        return Vector(emit(f"fneg {vector(self)}"), factors)

    def __sub__(self, other: "Number") -> "Vector":
        return self + -other

    def __rsub__(self, other: "Number") -> "Vector":
        return -self + other

    def __truediv__(self, other: "Number") -> "Vector":
        return Vector(self._with("fdiv", other))

    def __rtruediv__(self, other: "Number") -> "Vector":
        return vector(other) / self

    def __lt__(self, other: "Number") -> Mask:
        return Mask(self._with("fcmp olt", other))

    def __gt__(self, other: "Number") -> Mask:
        return Mask(self._with("fcmp ogt", other))

    def __abs__(self) -> "Vector":
        return intrinsic("fabs", self)

    __radd__, __rmul__ = __add__, __mul__

    def sqrt(self) -> "Vector":
        return intrinsic("sqrt", self)

    def at_least(self, other: "Number") -> "Vector":
        """Return the greater of the two. A NaN of this vector's stays."""
        return (self < other).choose(other, self)

    def at_most(self, other: "Number") -> "Vector":
        return (self > other).choose(other, self)

    def shifted_left(self, places: int) -> "Vector":
        """Return the floats that these become when their bits are shifted."""
        return self._on_bits("shl", places, then="bitcast")

    def low_bits(self, count: int) -> "Vector":
        """Return the integers that the lowest bits of these floats spell."""
        return self._on_bits("and", 2**count - 1, then="sitofp")

    def high_bits(self, without: int) -> "Vector":
        """Return the integers that the bits of these floats spell without their lowest ones."""
        return self._on_bits("lshr", without, then="sitofp")

    def _on_bits(self, instruction: str, operand: int, then: str) -> "Vector":
        integers = code().integers
        bits = emit(f"bitcast {vector(self)} to {integers}")
        result = emit(f"{instruction} {integers} {bits}, splat (i32 {operand})")
        return Vector(emit(f"{then} {integers} {result} to {code().floats}"))

    def as_index(self) -> Index:
        """Return the first lane's value, which must be a whole number."""
        first = emit(f"extractelement {vector(self)}, i32 0")
        return Index(emit(f"fptosi float {first} to i64"))

    def shuffled(self, other: "Vector", order: Iterable[int]) -> "Vector":
        """Pick lanes by number, where the other vector's follow this one's."""
        picks = f"{code().integers} {constants(order)}"
        return Vector(emit(f"shufflevector {vector(self)}, {vector(other)}, {picks}"))


Number = Vector | float | int


class Variable(Vector):
    """A vector that a loop can change, by `set` or `+=`."""

    def __init__(self, first: Number = 0.0) -> None:
        super().__init__(f"%v{next(code().numbers)}")
        code().allocations.append(f"{self.name} = alloca {code().floats}")
        self.set(first)

    def set(self, value: Number) -> None:
        code().lines.append(f"store {vector(value)}, ptr {self.name}")

    def __iadd__(self, other: Number) -> Self:
        self.set(self + other)
        return self


def vector(x: Number | Index) -> Vector:
    """Return the present value of a variable, or a number in every lane."""
    if isinstance(x, Variable):
        return Vector(emit(f"load {code().floats}, ptr {x.name}"))
    if isinstance(x, Vector):
        return x
    if isinstance(x, Index):
        return Vector(splat(emit(f"sitofp i64 {x} to float"), "float"))
    return Vector(f"splat (float 0x{struct.pack('>d', np.float32(x)).hex()})")


def intrinsic(name: str, *arguments: Vector) -> Vector:
    listed = ", ".join(str(vector(x)) for x in arguments)
    return Vector(emit(f"call {code().floats} @llvm.{name}({listed})"))
