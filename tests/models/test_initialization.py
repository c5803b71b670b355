import pytest
import torch

from data import Streams
from data.meters import label_variance
from data.teacher import probe_tokens
from tests.helpers import FAMILIES, built

DEFAULT_SIZES = {"teacher.state_dim": 20, "teacher.width": 20, "data.dim": 20}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_balanced_teacher_is_standardized_on_its_probe_and_varies_at_length_100(family):
    task, _ = built(family, 3, DEFAULT_SIZES)
    std, mean = torch.std_mean(task.f(probe_tokens(task.tokens, 3)).y, (0, 2, 3))
    torch.testing.assert_close(mean, torch.zeros(20), atol=1e-4, rtol=0)
    torch.testing.assert_close(std, torch.ones(20), atol=1e-3, rtol=0)
    labels = task.sample(Streams([0], "test"), 100, 128).labels
    assert 0.03 < label_variance(labels[:, :, -1:]) < 4


@pytest.mark.parametrize(("family", "std"), [("deepset", 0.4), ("transformer", 0.6), ("rnn", 0.6)])
def test_a_paper_teacher_has_gaussian_weights_and_zero_biases(family, std):
    task, _ = built(family, 0, DEFAULT_SIZES | {"teacher.style": "paper"})
    readout = task.f.rho[0].layers
    assert torch.cat([layer.weight for layer in readout]).std() == pytest.approx(std, rel=0.1)
    assert not any(w.any() for name, w in task.f.named_parameters() if name.endswith("bias"))


@pytest.mark.parametrize("style", ["balanced", "paper"])
def test_recurrent_matrices_are_orthogonal_and_a_learners_lambda_is_halved(style):
    task, learner = built("ssm", 0, DEFAULT_SIZES | {"teacher.style": style})
    f, g = task.f.mixers[0], learner.mixers[0]
    for layer, gain in [(f.Lambda, 1), (f.B, 1), (g.Lambda, 0.5), (g.B, 1)]:
        torch.testing.assert_close(
            torch.linalg.svdvals(layer.weight[0]), torch.full((20,), 1.0 * gain)
        )


@pytest.mark.parametrize("seed", range(4))
def test_a_teacher_on_a_grid_has_only_its_values_and_a_stable_state(seed):
    task, _ = built("ssm", seed, {"teacher.weight_step": 0.25, "teacher.weight_limit": 1})
    values = torch.cat([w.flatten() for w in task.f.parameters()])
    assert set(values.tolist()) <= {k / 4 for k in range(-4, 5)}
    assert 0.5 < torch.linalg.eigvals(task.f.mixers[0].Lambda.weight).abs().max() <= 1
