import itertools
import math

import pytest
from scipy import stats

from study.results.by_cell.statistics import holm, median_interval, paired_test, wilson_interval


@pytest.mark.parametrize(("k", "n"), [(0, 1), (0, 5), (3, 5), (5, 5), (17, 40)])
def test_wilson_matches_scipy(k, n):
    assert wilson_interval(k, n) == pytest.approx(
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


def test_an_interval_among_many_is_scipys_at_bonferronis_level():
    differences = [0.3, 0.1, 0.25, 0.4]
    expected = stats.ttest_1samp(differences, 0).confidence_interval(1 - 0.05 / 15)
    assert paired_test(differences, among=15)[1:3] == pytest.approx(tuple(expected))


def test_holms_correction_is_the_closed_test_of_bonferronis():
    p = [0.04, 0.001, 0.6, 0.011, 0.012, 0.55]
    sets = [set(x) for n in range(1, 7) for x in itertools.combinations(p, n)]
    expected = [max(min(1, len(x) * min(x)) for x in sets if own in x) for own in p]
    assert holm([*p, math.nan]) == pytest.approx([*expected, math.nan], nan_ok=True)
