import pytest
import torch
from scipy import stats

from data import Streams
from tests.helpers import built


def test_draws_have_their_distributions():
    streams = Streams([0], "test")
    assert stats.kstest(streams.uniform(20_000)[0], "uniform").pvalue > 1e-4
    assert stats.kstest(streams.normal(20_000)[0], "norm").pvalue > 1e-4
    counts = streams.integers(7, 20_000)[0].bincount()
    assert len(counts) == 7
    assert stats.chisquare(counts).pvalue > 1e-4


def test_a_member_draws_the_same_in_any_company_and_differently_for_another_purpose():
    alone = Streams([5], "training").uniform(9)[0]
    together = Streams([1, 5, 5], "training").uniform(9)
    assert torch.equal(together[1], alone)
    assert torch.equal(together[2], alone)
    assert not torch.equal(together[0], alone)
    assert not torch.equal(Streams([5], "test").uniform(9)[0], alone)


@pytest.mark.parametrize(
    "changes",
    [
        {"teacher.gap": 0.3},
        {"data.train_length": 2},
        {"learner.family": "rnn", "learner.width": 9},
        {"data.split": "composition"},
    ],
)
def test_neighbouring_cells_share_their_teacher(changes):
    first, second = built("ssm", 7)[0], built("ssm", 7, changes)[0]
    torch.testing.assert_close(first.f.state_dict(), second.f.state_dict(), rtol=0, atol=0)


def test_teacher_seed_holds_the_teacher_while_learners_differ():
    (task_a, learner_a), (task_b, learner_b) = (
        built("rnn", s, {"teacher.seed": 4}) for s in (0, 1)
    )
    torch.testing.assert_close(task_a.state_dict(), task_b.state_dict(), rtol=0, atol=0)
    assert not torch.equal(learner_a.mixers[0].B.weight, learner_b.mixers[0].B.weight)
    assert not torch.equal(task_a.f.mixers[0].B.weight, built("rnn", 0)[0].f.mixers[0].B.weight)
