"""The exponential and its relatives on vectors, to within a few roundings of a float32."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from models.compiler.values import Vector, vector

_LN2 = math.log(2)
_LN2_HIGH = round(_LN2 * 512) / 512  # Its product with an exponent is exact.
_MANTISSA, _BIAS = 23, 127  # of a float32
# Adding this rounds to an integer, and leaves that with the exponent's bias in the lowest bits.
_ROUNDER: float = 1.5 * 2**_MANTISSA + _BIAS


@cache
def _coefficients(f: Callable[[float], float], degree: int, low: float, high: float) -> list[float]:
    fit = Chebyshev.interpolate(np.vectorize(f), degree, [low, high])
    return list(map(float, fit.convert(kind=Polynomial).coef))


def _fitted(f: Callable[[float], float], x: Vector, degree: int, low: float, high: float) -> Vector:
    """Return the polynomial that interpolates f between `low` and `high`, at x."""
    *rest, total = map(vector, _coefficients(f, degree, low, high))
    for coefficient in reversed(rest):
        total = total * x + coefficient
    return total


def _expm1_over_r(r: float) -> float:
    return math.expm1(r) / r


def exp(x: Vector) -> Vector:
    """Return 2ⁿ eʳ, where x = n ln 2 + r. At the ends of float32's range, 2ⁿ is 0 or infinite."""
    x = x.at_least(-_BIAS * _LN2).at_most((_BIAS + 1) * _LN2)
    rounded = x * (1 / _LN2) + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * _LN2_HIGH - n * (_LN2 - _LN2_HIGH)
    ratio = _fitted(_expm1_over_r, r, 5, -_LN2 / 2, _LN2 / 2)
    return rounded.shifted_left(_MANTISSA) * (r * ratio + 1)


def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(-x))


def _expm1_of_twice_over_r(r: float) -> float:
    return math.expm1(2 * r) / r


def tanh(x: Vector) -> Vector:
    """Return (e²ˣ - 1) / (e²ˣ + 1), without the cancellation that this has near 0.

    It splits e²ˣ as `exp` does. A coarser r will do, as tanh is flat where n is large.
    """
    x = x.at_least(-10).at_most(10)
    rounded = x * (2 / _LN2) + _ROUNDER
    r, power = x - (rounded - _ROUNDER) * (_LN2 / 2), rounded.shifted_left(_MANTISSA)
    above = (power * r) * _fitted(_expm1_of_twice_over_r, r, 5, -_LN2 / 4, _LN2 / 4) + (power - 1)
    return above / (above + 2)


def _log_ratio(square: float) -> float:
    return 2 * math.atanh(math.sqrt(square)) / math.sqrt(square)


def log1p(x: Vector) -> Vector:
    """Return ln(1 + x), for x between 0 and 1."""
    s = x / (2 + x)
    return s * _fitted(_log_ratio, s * s, 4, 0, 1 / 9)


def log(x: Vector) -> Vector:
    """Return ln x, for a finite x of at least 1. The term x - x keeps a NaN."""
    fraction = x.low_bits(_MANTISSA) * 2.0**-_MANTISSA
    return (x.high_bits(_MANTISSA) - _BIAS) * _LN2 + log1p(fraction) + (x - x)


def softplus(x: Vector) -> Vector:
    return x.at_least(0) + log1p(exp(-abs(x)))


_STRETCH = 0.3  # The normal tail beyond x is fitted as a function of t = 1 / (1 + this · x).


def _tail_ratio(centred_t: float) -> float:
    t = centred_t + 0.5
    x = (1 / t - 1) / _STRETCH
    return math.erfc(x / 2**0.5) / 2 * math.exp(x * x / 2) / t


def normal(x: Vector) -> tuple[Vector, Vector]:
    """Return the distribution function of the standard normal, and its density."""
    bell, t = exp(x * x * -0.5), 1 / (1 + _STRETCH * abs(x))
    tail = bell * t * _fitted(_tail_ratio, t - 0.5, 8, -0.3, 0.5)
    return (x < 0).choose(tail, 1 - tail), bell * (2 * math.pi) ** -0.5
