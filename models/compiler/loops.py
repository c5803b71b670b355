"""Loops and branches that run inside a kernel, and sums across the lanes of vectors.

Python runs the body of such a loop only to write it down. A loop over a Python `range` is unrolled.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from models.compiler.values import Index, Mask, Number, Vector, code, constants, emit, splat, vector

Integer = Index | int


def loop(end: Integer, start: Integer = 0, step: int = 1) -> Iterator[Index]:
    """Count from `start` to below `end`."""
    name, lines = f"loop{next(code().numbers)}", code().lines
    code().allocations.append(f"%{name}.i = alloca i64")
    lines += [f"store i64 {start}, ptr %{name}.i", f"br label %{name}", f"{name}:"]
    i = Index(emit(f"load i64, ptr %{name}.i"))
    with only_if(i < end, then=name):
        yield i
        lines.append(f"store i64 {i + step}, ptr %{name}.i")


def backwards(end: Index) -> Iterator[Index]:
    for i in loop(end):
        yield end - 1 - i


def nested(ends: Sequence[Integer]) -> Iterator[tuple[Index, ...]]:
    """Run over every index of a shape."""
    if not ends:
        yield ()
        return
    for i in loop(ends[0]):
        for rest in nested(ends[1:]):
            yield i, *rest


@contextmanager
def only_if(condition: Index, then: str = "") -> Iterator[None]:
    """Run the body where the condition is not 0. `then` is the label at which to go on after it."""
    name, lines = f"if{next(code().numbers)}", code().lines
    test = emit(f"icmp ne i64 {condition}, 0")
    lines += [f"br i1 {test}, label %{name}, label %{name}.end", f"{name}:"]
    yield
    lines += [f"br label %{then or f'{name}.end'}", f"{name}.end:"]


class Lanes(NamedTuple):
    """The places of one vector in a row. With a mask, only some of them exist."""

    start: Integer
    mask: Mask | None = None
    existing: Index | None = None  # how many, where there is a mask

    @classmethod
    def up_to(cls, end: Index, start: Integer) -> "Lanes":
        existing = (end - start).at_most(code().lanes)
        return cls(start, _lane_numbers("slt", existing), existing)

    def cases(self) -> Iterator["Lanes"]:
        """Branch on whether all lanes exist, where the processor is slow with masks."""
        if self.existing is None or code().has_fast_masks:
            yield self
            return
        with only_if(self.existing > code().lanes - 1):
            yield Lanes(self.start)
        with only_if(self.existing < code().lanes):
            yield self

    def only(self, x: Vector, elsewhere: Number = 0.0) -> Vector:
        """Return x in the lanes that exist."""
        return x if self.mask is None else self.mask.choose(x, elsewhere)

    def places(self) -> Vector:
        """Return each lane's place in the row."""
        numbers = f"{code().integers} {constants(range(code().lanes))}"
        return Vector(emit(f"sitofp {numbers} to {code().floats}")) + vector(self.start)

    def at(self, place: Index) -> Mask:
        """Return which lane, if any, has that place in the row."""
        return _lane_numbers("eq", place - self.start)


def _lane_numbers(comparison: str, number: Index) -> Mask:
    numbers, other = (
        constants(range(code().lanes)),
        splat(emit(f"trunc i64 {number} to i32"), "i32"),
    )
    return Mask(emit(f"icmp {comparison} {code().integers} {numbers}, {other}"))


WHOLE = Lanes(0)  # of a row that is one vector long


def vectors(size: Index) -> Iterator[Lanes]:
    """Run along a row. The body is written twice: for whole vectors, and for what is left."""
    whole = size // code().lanes * code().lanes
    for start in loop(whole, step=code().lanes):
        yield Lanes(start)
    with only_if(whole < size):
        yield Lanes.up_to(size, whole)


def masked_vectors(size: Index) -> Iterator[Lanes]:
    """Run along a row with the body written once, which suits a long body that seldom stores."""
    for start in loop(size, step=code().lanes):
        yield Lanes.up_to(size, start)


def added(terms: Sequence[Vector]) -> Vector:
    return sum(terms[1:], terms[0])


def dot(left: Sequence[Vector], right: Sequence[Vector]) -> Vector:
    """Return the sum of the pairs' products, in each lane."""
    return added([a * b for a, b in zip(left, right, strict=True)])


def across(x: Vector, combine: Callable[[Vector, Vector], Vector] = Vector.__add__) -> Vector:
    """Return the sum of the lanes, or another reduction of them, in every lane."""
    x, lanes = Vector(vector(x).name), code().lanes
    for bit in reversed(range(lanes.bit_length() - 1)):
        x = combine(x, x.shuffled(x, (i ^ 2**bit for i in range(lanes))))
    return x


def sums(rows: Sequence[Vector]) -> Vector:
    """Return a vector whose lane i holds the sum of the lanes of `rows[i]`."""
    evens, odds = (range(first, 2 * code().lanes, 2) for first in (0, 1))
    while len(rows) > 1:
        pairs = zip(rows[::2], rows[1::2], strict=True)
        rows = [a.shuffled(b, evens) + a.shuffled(b, odds) for a, b in pairs]
    return rows[0]


def transposed(rows: Sequence[Vector]) -> Sequence[Vector]:
    """Transpose a square of vectors."""
    evens, odds = (range(first, 2 * code().lanes, 2) for first in (0, 1))
    for _ in range(code().lanes.bit_length() - 1):
        pairs = list(zip(rows[::2], rows[1::2], strict=True))
        rows = [a.shuffled(b, order) for order in (evens, odds) for a, b in pairs]
    return rows
