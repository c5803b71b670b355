"""The counts of directions, against the dimensions that theory gives."""

import pytest

from study.trial.worst_fit.directions import count_directions
from study.trial.worst_fit.exact_fit import ExactFit
from tests.study.trial.worst_fit.padded import padded_teacher

# A linear state has every invertible map of itself. Attention has one for its values and one for
# its queries and keys, and a shift of its values and one of its keys. An RNN's are all discrete.
SYMMETRIES = {
    "deepset": lambda n: n**2,
    "ssm": lambda n: n**2,
    "transformer": lambda n: 2 * n**2 + 2 * n,
    "rnn": lambda n: 0,
}


def counted(*args, **kwargs):
    return count_directions(ExactFit(padded_teacher(*args, **kwargs)[1]), longest=12)


@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize("family", SYMMETRIES)
def test_at_the_teachers_size_only_the_symmetries_of_theory_keep_the_fit(family, size):
    found = counted(family, size)
    assert (found.symmetries, found.free) == (SYMMETRIES[family](size), 0)
    assert found.gap > 1e6


def test_one_token_leaves_all_of_an_rnns_transition_free():
    found = counted("rnn", size=4, T=1)
    assert (found.symmetries, found.free, found.first_moved) == (0, 16, 2)


def test_the_scores_of_distances_that_training_never_sees_are_free():
    window = {"teacher.positions": "relative", "teacher.window": 6}
    found = counted("transformer", T=2, changes=window)
    assert (found.free, found.first_moved) == (4, 3)


def test_a_unit_that_is_nearly_switched_off_leaves_the_counts_empty():
    _, state = padded_teacher("ssm", spare=1)
    state.learner.mixers[0].B.weight.data[0, -1] = 1e-9
    found = count_directions(ExactFit(state), longest=12)
    assert (found.symmetries, found.free) == (None, None)
