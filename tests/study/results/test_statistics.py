import math

import pytest
from scipy import stats

from study.results.statistics import median_interval, wilson


@pytest.mark.parametrize(("k", "n"), [(0, 1), (0, 5), (3, 5), (5, 5), (17, 40)])
def test_wilson_matches_scipy(k, n):
    assert wilson(k, n) == pytest.approx(
        tuple(stats.binomtest(k, n).proportion_ci(method="wilson"))
    )


@pytest.mark.parametrize("n", [6, 8, 9, 20, 101])
def test_the_medians_interval_matches_scipys(n):
    values = [i**2 for i in reversed(range(n))]
    median = median_interval(values)
    assert (median.low, median.high) == tuple(stats.quantile_test(values).confidence_interval())
    assert median.coverage >= 0.95


def test_few_seeds_give_their_range_and_its_true_coverage():
    assert median_interval([3, 1, math.inf]) == (3, 1, math.inf, 0.75)
    assert median_interval([1, 2, 3, 4, 5, math.nan]) == (3, 1, 5, 0.9375)
    assert math.isnan(median_interval([]).value)
