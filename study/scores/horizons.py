"""How far beyond T a learner stays within the tolerance."""

import numpy as np
from numpy.typing import NDArray

Curve = NDArray[np.float64]
Points = NDArray[np.int64]

Z = 2.326  # A normal variable exceeds it with a chance of 1%.


def horizon(curve: Curve, points: Points, T: int, tolerance: float) -> int:
    """Return the last L with the curve within tolerance at all points from T to L, or else 0."""
    from_T = points >= T
    unbroken = np.logical_and.accumulate(curve[from_T] <= tolerance)
    return int(points[from_T][unbroken].max(initial=0))


def pooled_horizon(curves: dict[str, Curve], lengths: Points, T: int, tolerance: float) -> int:
    """Return the horizon where lengths have too few examples to decide it one by one.

    Among many such lengths, one would often cross the tolerance by chance. So L counts if the
    mistakes from T to L are within the tolerance as a whole, and no run of neighbouring lengths
    among them, be it a single one, is above it beyond doubt.
    """
    from_T = lengths >= T
    examples = curves["examples"][from_T]
    wrong = (curves["error"][from_T] * examples).round()
    allowed = tolerance * curves["baseline"][from_T] * examples
    last = 0
    for i, length in enumerate(lengths[from_T]):
        # The sums over each run of lengths that ends here. The last run starts at T.
        found, expected, n = (x[i::-1].cumsum() for x in (wrong, allowed, examples))
        if _beyond_doubt(found, expected, n).any():
            break
        if found[-1] <= expected[-1]:
            last = int(length)
    return last


def _beyond_doubt(found: Curve, expected: Curve, n: Curve) -> NDArray[np.bool_]:
    """Return where a binomial count is too high, by the one-sided likelihood-ratio test at 1%."""
    with np.errstate(divide="ignore", invalid="ignore"):
        halves = ((found, expected), (n - found, n - expected))
        ratio = sum(np.where(k > 0, k * np.log(k / mean), 0) for k, mean in halves)
    return np.asarray((found > expected) & (2 * ratio > Z**2))
