import numpy as np
import pytest
import torch

from data import Batch, Streams
from data.meters import SquaredError
from data.regions import EVERYWHERE
from data.streams import CPU
from data.teacher import GapShare, probe_tokens
from data.training_data import TrainingSet, TrainingStream
from tests.helpers import built


def sample(task, length=6, count=50):
    return task.sample(Streams([0], "test"), length, count)


@pytest.mark.parametrize(("family", "other"), [("ssm", "DeepSet"), ("rnn", "StateSpace")])
def test_the_gap_mixes_in_an_independent_teacher_of_equal_variance(family, other):
    task, _ = built(family, 0, {"teacher.gap": 0.2, "teacher.style": "paper"})
    probe = probe_tokens(task.tokens, 0)
    f_variance, g_variance = (model(probe).y.numpy().var(-1).mean() for model in (task.f, task.g))
    batch = sample(task)
    f, g = task.f(batch.tokens).y, task.g(batch.tokens).y * np.sqrt(f_variance / g_variance)
    torch.testing.assert_close(batch.labels, 0.8**0.5 * f + 0.2**0.5 * g)
    assert type(task.g.mixers[0]).__name__ == other


def test_a_vocabulary_has_exactly_its_size():
    batch = sample(built("ssm", 0, {"data.vocabulary": 5})[0])
    assert len(batch.tokens[0].flatten(1).T.unique(dim=0)) == 5


def test_running_sum_and_product_follow_numpy():
    def task(name):
        return built(None, 0, {"data.task": name, "learner.family": "deepset"})[0]

    added, multiplied = sample(task("running_sum")), sample(task("running_product"))
    np.testing.assert_allclose(added.labels, np.cumsum(added.tokens.numpy(), 2), rtol=1e-5)
    np.testing.assert_allclose(
        multiplied.labels, np.cumprod(multiplied.tokens.numpy(), 2), rtol=1e-5
    )
    assert 0.09 < multiplied.tokens.log().abs().max() <= 0.1 + 1e-6


def stream(task, noise=0.0):
    return TrainingStream(task, [0], 10, EVERYWHERE, [noise], CPU)


def test_label_noise_has_its_share_of_the_labels_deviation_and_leaves_the_tokens():
    task, _ = built("ssm")
    clean, noisy = stream(task).next(2000), stream(task, 0.3).next(2000)
    assert torch.equal(clean.tokens, noisy.tokens)
    share = (noisy.labels - clean.labels).std() / clean.labels.var(-1).mean().sqrt()
    assert share == pytest.approx(0.3, rel=0.05)


def test_a_finite_set_repeats_the_same_noisy_sequences_and_extends_a_smaller_one():
    task, _ = built("ssm")
    small, large = (TrainingSet(stream(task, 0.3), size, [0], CPU) for size in (7, 300))
    batch = small.next(500)
    sequences = torch.cat([batch.tokens, batch.labels], 1)[0].flatten(0, 1).T
    assert len(sequences.unique(dim=0)) == 7
    assert torch.equal(large.all.labels[..., :7], small.all.labels)
    assert sum(part.tokens.shape[-1] for part in large.parts()) == 300


def test_the_meter_matches_numpy_even_for_nearly_constant_labels():
    rng = np.random.default_rng(0)
    labels = 0.5 + 1e-8 * rng.normal(size=(2, 3, 4, 100))
    y, gap = labels + 1e-9 * rng.normal(size=labels.shape), 1e-9 * rng.normal(size=labels.shape)
    meter = GapShare()
    for ours, theirs, second in zip(
        *(torch.tensor(a).split(30, -1) for a in (y, labels, gap)), strict=True
    ):
        meter.add(ours, Batch(None, theirs, gap=second))
    curves, variance = meter.curves(), labels.var(-1).mean(1)
    np.testing.assert_allclose(curves["error"], ((y - labels) ** 2).mean((1, 3)), rtol=1e-6)
    np.testing.assert_allclose(curves["baseline"], variance, rtol=1e-6)
    np.testing.assert_allclose(curves["gap_share"], gap.var(-1).mean(1) / variance, rtol=1e-6)


def test_an_output_that_overflowed_is_an_infinite_error():
    meter = SquaredError()
    meter.add(torch.full((1, 1, 1, 4), torch.nan), Batch(None, torch.arange(4.0).view(1, 1, 1, 4)))
    assert meter.curves()["error"].item() == np.inf
