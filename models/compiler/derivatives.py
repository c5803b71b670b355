"""Differentiating a formula while its kernel is written, so that the formula is stated once."""

from collections.abc import Callable, Sequence
from typing import Any

from models.compiler.values import Number, Vector, vector


class Dual:
    """A value, with its derivative by each input on which it depends."""

    def __init__(self, value: Vector, slopes: dict[int, Number]) -> None:
        self.value, self.slopes = value, slopes

    def chained(self, value: Vector, slope: Number) -> "Dual":
        """Return a function of this value, given its result and its derivative here."""
        return Dual(value, {i: slope * x for i, x in self.slopes.items()})

    def __add__(self, other: "Dual | Number") -> "Dual":
        if not isinstance(other, Dual):
            return Dual(self.value + other, self.slopes)
        return Dual(self.value + other.value, _added(self.slopes, other.slopes))

    def __mul__(self, other: "Dual | Number") -> "Dual":
        if not isinstance(other, Dual):
            return self.chained(self.value * other, other)
        left, right = self * other.value, other * self.value
        return Dual(left.value, _added(left.slopes, right.slopes))

    def __neg__(self) -> "Dual":
        return Dual(-self.value, {i: -x for i, x in self.slopes.items()})

    def __sub__(self, other: "Dual | Number") -> "Dual":
        return self + -other

    def __rsub__(self, other: Number) -> "Dual":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__


def _added(first: dict[int, Number], second: dict[int, Number]) -> dict[int, Number]:
    return first | second | {i: x + second[i] for i, x in first.items() if i in second}


def pull_back(
    formula: Callable[..., Sequence[Any]], inputs: Sequence[Vector], to_outputs: Sequence[Vector]
) -> list[Vector]:
    """Return the gradient by each input, given that by each of the formula's outputs."""
    outputs = formula(*(Dual(x, {i: 1.0}) for i, x in enumerate(inputs)))
    gradients: dict[int, Number] = {}
    for output, to_output in zip(outputs, to_outputs, strict=True):
        gradients = _added(gradients, {i: to_output * x for i, x in output.slopes.items()})
    return [vector(gradients.get(i, 0.0)) for i in range(len(inputs))]
