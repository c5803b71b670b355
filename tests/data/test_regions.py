import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from data import Streams
from data.regions import EVERYWHERE, Band, Corners
from study.settings.dotted import SettingsConflict
from study.settings.resolve import band_share, check_region


def band(T, width, outside=False):
    share = band_share(T, width)
    return Band(T, width, 1 - share if outside else share, outside)


def offsets(x, T):
    return (x[:, :, :T].double() - 0.5).sum(2).abs()


@given(
    st.integers(2, 30),
    st.floats(0.05, 2),
    st.sampled_from(["outside", "corners"]),
    st.integers(0, 99),
)
def test_training_and_test_regions_are_disjoint_at_position_T(T, width, name, seed):
    try:
        check_region(T, width, name)
    except SettingsConflict:
        assume(False)
    streams = Streams([seed, seed + 1], "test")
    region = Corners(T) if name == "corners" else band(T, width, outside=True)
    rounding = 1e-5
    assert offsets(band(T, width).draw(streams, 4, T, 50), T).max() <= width + rounding
    assert offsets(region.draw(streams, 4, T + 3, 50), T).min() > width - rounding


@pytest.mark.parametrize(("T", "width"), [(2, 0.5), (5, 0.2), (10, 0.5)])
@pytest.mark.parametrize("outside", [False, True])
def test_the_band_sampler_matches_plain_rejection_of_whole_sequences(T, width, outside):
    proposals = np.random.default_rng(0).random((200_000, 2, T))
    inside = np.abs((proposals - 0.5).sum(2)) <= width
    expected = proposals[(inside != outside).all(1)]
    drawn = (
        band(T, width, outside).draw(Streams([0], "test"), 2, T, 10_000)[0].permute(2, 0, 1).numpy()
    )
    for statistic in (
        lambda x: x[:, 0, 0],
        lambda x: x[:, 1, -1],
        lambda x: x[:, 0].sum(1),
        lambda x: x[:, 1, : T // 2].sum(1),
        lambda x: x[:, 0].max(1),
        lambda x: (x[:, 0] - 0.5).sum(1) * (x[:, 1] - 0.5).sum(1),
    ):
        assert stats.ks_2samp(statistic(drawn), statistic(expected)).pvalue > 1e-4
    assert inside.mean() == pytest.approx(band_share(T, width), abs=0.004)


def test_a_corner_coordinate_keeps_to_one_end_and_later_tokens_are_uniform():
    x = Corners(5).draw(Streams([0], "test"), 3, 8, 2000)[0]
    low, high = (x[:, :5] <= 0.25).all(1), (x[:, :5] >= 0.75).all(1)
    assert (low ^ high).all()
    assert low.float().mean() == pytest.approx(0.5, abs=0.03)
    assert stats.kstest(x[:, 5:].flatten(), "uniform").pvalue > 1e-4


@pytest.mark.parametrize("region", [EVERYWHERE, band(4, 0.5), Corners(4)])
def test_a_longer_draw_extends_a_shorter_one(region):
    short, long = (region.draw(Streams([1], "test"), 3, length, 7) for length in (6, 11))
    assert torch.equal(long[:, :, :6], short)
