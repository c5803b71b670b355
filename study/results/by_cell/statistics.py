"""Statistics over seeds.

The intervals of shares and medians assume no distribution, as errors span decades.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import filterfalse
from statistics import NormalDist, median
from typing import NamedTuple

CONFIDENCE = 0.95
ROUNDING = 1e-12  # A spread below this share of the mean is no spread.


@cache
def wilson_interval(successes: int, count: int) -> tuple[float, float]:
    """Return Wilson's score interval for a share."""
    if not count:
        return 0.0, 1.0
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    centre = successes + z * z / 2
    spread = z * math.sqrt(successes * (count - successes) / count + z * z / 4)
    low, high = (centre - spread) / (count + z * z), (centre + spread) / (count + z * z)
    return (low if successes else 0.0), (high if successes < count else 1.0)


class Median(NamedTuple):
    value: float
    low: float
    high: float
    coverage: float  # the chance that [low, high] holds the true median


def median_interval(values: Iterable[float]) -> Median:
    """Return the median, in the narrowest symmetric pair of order statistics with 95% coverage.

    Below six values there is none, so it is their range, with the lower coverage that it has.
    """
    ordered = sorted(filterfalse(math.isnan, values))
    n = len(ordered)
    if not n:
        return Median(math.nan, math.nan, math.nan, math.nan)
    skipped, coverage = _order_statistics(n)
    return Median(median(ordered), ordered[skipped], ordered[-1 - skipped], coverage)


@cache
def _order_statistics(n: int) -> tuple[int, float]:
    """Return how many of n values the interval leaves out at each end, and its coverage."""
    skipped, tail = 0, 1  # tail / 2^n is the chance that the median lies below the low end
    while 1 - 2 * (tail + math.comb(n, skipped + 1)) / 2**n >= CONFIDENCE:
        skipped += 1
        tail += math.comb(n, skipped)
    return skipped, 1 - 2 * tail / 2**n


def mean_and_sd(values: Iterable[float]) -> tuple[float, float]:
    """Return the mean and the sample's deviation, which is NaN for one value or an infinite one."""
    present = list(filterfalse(math.isnan, values))
    if not (n := len(present)):
        return math.nan, math.nan
    if not all(map(math.isfinite, present)):
        return sum(present), math.nan
    if n == 1 or min(present) == max(present):
        return present[0], 0.0 if n > 1 else math.nan
    mean = sum(value / n for value in present)
    return mean, math.hypot(*(value - mean for value in present)) / math.sqrt(n - 1)


def paired_test(differences: Sequence[float], among: int = 1) -> tuple[float, float, float, float]:
    """Return the mean difference, the ends of its Student interval, and its two-sided p-value.

    The interval is widened so that `among` such intervals hold together, by Bonferroni's rule.
    """
    from scipy.special import stdtr, stdtrit

    (mean, sd), n = mean_and_sd(differences), len(differences)
    if not sd > ROUNDING * abs(mean):
        return mean, math.nan, math.nan, math.nan
    error = sd / math.sqrt(n)
    reach = float(stdtrit(n - 1, 1 - (1 - CONFIDENCE) / 2 / among)) * error
    return mean, mean - reach, mean + reach, 2 * float(stdtr(n - 1, -abs(mean) / error))


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values, corrected for their number by Holm's method. A NaN is not counted."""
    order = sorted((p, i) for i, p in enumerate(p_values) if not math.isnan(p))
    corrected, least = list(p_values), 0.0
    for rank, (p, i) in enumerate(order):
        corrected[i] = least = max(least, min(1.0, (len(order) - rank) * p))
    return corrected
