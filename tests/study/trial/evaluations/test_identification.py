import itertools

import numpy as np
import pytest
import torch
from scipy import linalg

from study.trial.evaluations.identification import matched_correlation, r2_by_position, r2_transfer


def least_squares_r2(x, y, x_new, y_new):
    """Each is (features, samples)."""

    def design(a):
        return np.column_stack([a.T, np.ones(a.shape[1])])

    weights = linalg.lstsq(design(x), y.T)[0]
    residual = ((design(x_new) @ weights - y_new.T) ** 2).mean(0)
    return np.mean(1 - residual / y_new.var(1))


@pytest.fixture
def states():
    rng = np.random.default_rng(0)
    learner = rng.normal(3, 1, size=(6, 11, 200))
    teacher = np.einsum("ij,jtn->itn", rng.normal(size=(4, 6)), np.tanh(learner - 3)) + 7
    return learner, teacher + 0.3 * rng.normal(size=teacher.shape)


def test_r2_matches_scipys_least_squares_on_held_out_sequences(states):
    x, y = states
    expected = [
        least_squares_r2(x[:, t, :100], y[:, t, :100], x[:, t, 100:], y[:, t, 100:])
        for t in range(11)
    ]
    np.testing.assert_allclose(r2_by_position(*map(torch.tensor, states)), expected, atol=1e-9)


def test_r2_transfer_matches_scipys_least_squares(states):
    x, y = states
    pooled = (a[:, :4, :100].reshape(len(a), -1) for a in states)
    expected = least_squares_r2(*pooled, x[:, -1, 100:], y[:, -1, 100:])
    parts = map(torch.tensor, (x[:, :4], y[:, :4], x[:, -1:], y[:, -1:]))
    assert r2_transfer(*parts) == pytest.approx(expected, abs=1e-9)


def test_repeated_and_dead_units_do_not_change_r2(states):
    x, y = map(torch.tensor, states)
    padded = torch.cat([x, 2 * x[:2], torch.zeros_like(x[:1])])
    torch.testing.assert_close(r2_by_position(padded, y), r2_by_position(x, y))


def test_a_mean_pooling_copy_of_a_sum_has_perfect_r2_and_poor_transfer():
    sums = torch.randn(3, 100, 400, generator=torch.Generator().manual_seed(0)).cumsum(1)
    means = sums / torch.arange(1, 101).view(-1, 1)
    assert r2_by_position(means, sums).min() > 0.9999
    assert r2_transfer(means[:, :10], sums[:, :10], means[:, -1:], sums[:, -1:]) < 0.15


def test_an_overflowed_state_scores_the_worst(states):
    x, y = map(torch.tensor, states)
    x[:, -1] = torch.inf
    assert r2_by_position(x, y)[-1] == -torch.inf


def test_matched_correlation_finds_permuted_and_flipped_units(states):
    x = torch.tensor(states[0]).sigmoid()
    copy = torch.stack([x[2], 1 - x[0], x[5], 1 - x[1]])
    assert matched_correlation(x, copy) == pytest.approx(1)
    assert matched_correlation(x[:3], copy) == pytest.approx(3 / 4)


def test_matched_correlation_equals_the_best_of_all_assignments(states):
    x, y = states

    def correlations(part):
        return np.abs(np.corrcoef(y[..., part].reshape(4, -1), x[..., part].reshape(6, -1))[:4, 4:])

    first, second = correlations(slice(100)), correlations(slice(100, None))
    best = max(itertools.permutations(range(6), 4), key=lambda p: first[range(4), p].sum())
    assert matched_correlation(*map(torch.tensor, states)) == pytest.approx(
        second[range(4), best].mean()
    )
