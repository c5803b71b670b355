"""Mamba, Gated DeltaNet and ALiBi against the layers of the library `transformers`."""

import pytest
import torch
from torch import nn
from transformers import MambaConfig, MambaForCausalLM, OlmoHybridConfig
from transformers.models.bloom.modeling_bloom import build_alibi_tensor
from transformers.models.olmo_hybrid.modeling_olmo_hybrid import OlmoHybridGatedDeltaNet

from models.layers import rows
from tests.helpers import built, on_tokens

WIDTH = 64


def learner(family, changes=None, noise=0.05):
    """In float64, with every weight moved from where it starts."""
    _, model = built(*on_tokens("copy", family, {"learner.capacity": WIDTH} | (changes or {})))
    generator = torch.Generator().manual_seed(0)
    for weight in model.double().parameters():
        weight.data += noise * torch.randn(weight.shape, generator=generator)
    return model


def of_member(module, part=lambda weight: weight.data):
    return {name: part(weight)[0] for name, weight in module.named_parameters()}


def as_conv1d(weight):
    return weight.flip(0).T[:, None]


def as_mamba_mixer(block):
    """The weights of a block, as docs/models.md says that the library names them."""
    w = {name.removeprefix("mixer."): x for name, x in block.items()}
    return {
        "in_proj.weight": torch.cat([w["u.weight"], w["z.weight"]]),
        "conv1d.weight": as_conv1d(w["convolve.weight"]),
        "conv1d.bias": w["convolve.bias"],
        "x_proj.weight": torch.cat([w["bottleneck.weight"], w["B.weight"], w["C.weight"]]),
        "dt_proj.weight": w["step.weight"],
        "dt_proj.bias": w["step_bias"],
        "A_log": w["log_rate"].T,
        "D": w["D"],
        "out_proj.weight": w["project.weight"],
    }


def mixed(block, x):
    return rows(block.project(block.mixer(rows(x[None]))))[0]


def inputs():
    generator = torch.Generator().manual_seed(1)
    return torch.randn(3, 11, WIDTH, generator=generator, dtype=torch.float64, requires_grad=True)


def their_mamba(ours):
    config = MambaConfig(vocab_size=ours.shape.input_dim, hidden_size=WIDTH, num_hidden_layers=2)
    return MambaForCausalLM(config).double().eval()


@pytest.fixture
def float64_throughout(monkeypatch):
    """The library casts parts of a Mamba to float32, whatever its weights are."""
    monkeypatch.setattr(torch.Tensor, "float", torch.Tensor.double)


@pytest.mark.usefixtures("float64_throughout")
def test_mamba_has_the_outputs_and_gradients_of_the_librarys_mixer():
    block = (ours := learner("mamba")).blocks[0]
    theirs = their_mamba(ours).backbone.layers[0].mixer
    theirs.load_state_dict(as_mamba_mixer(of_member(block)))
    x, other = inputs(), inputs()
    found, expected = mixed(block, x), theirs(other)
    for y in (found, expected):
        y.sin().sum().backward()
    block.norm.gain.grad = block.norm.gain.data  # The mixer alone gives it no gradient.
    torch.testing.assert_close(
        [found, x.grad, as_mamba_mixer(of_member(block, lambda weight: weight.grad))],
        [expected, other.grad, {name: w.grad for name, w in theirs.named_parameters()}],
        atol=1e-10,
        rtol=0,
    )


def test_a_mamba_mixer_of_width_64_has_32640_parameters():
    block = learner("mamba").blocks[0]
    assert (
        sum(w.numel() for w in nn.ModuleList([block.mixer, block.project]).parameters()) == 32_640
    )


def test_a_whole_mamba_loads_into_the_library():
    theirs = their_mamba(ours := learner("mamba"))
    w = of_member(ours)
    weights = {"embeddings.weight": w["embedding.weight"], "norm_f.weight": w["norm.gain"]}
    for i, block in enumerate(map(of_member, ours.blocks)):
        weights |= {f"layers.{i}.mixer.{name}": x for name, x in as_mamba_mixer(block).items()}
        weights[f"layers.{i}.norm.weight"] = block["norm.gain"]
    theirs.backbone.load_state_dict(weights)
    tokens = torch.randint(1, 30, (3, 11), generator=torch.Generator().manual_seed(0))
    expected = theirs(tokens, use_cache=False).logits.double()  # Its stream is float32.
    torch.testing.assert_close(rows(ours(tokens.T[None, None]).y)[0], expected, atol=1e-5, rtol=0)
    assert sum(x.numel() for x in ours.parameters()) == theirs.num_parameters()


@pytest.mark.parametrize("eigenvalues", ["positive", "signed"])
def test_deltanet_has_the_outputs_of_the_librarys_gated_deltanet(eigenvalues):
    block = learner("deltanet", {"learner.eigenvalues": eigenvalues}).blocks[0]
    config = OlmoHybridConfig(
        hidden_size=WIDTH,
        num_attention_heads=4,
        linear_key_head_dim=16,
        linear_value_head_dim=32,
        linear_allow_neg_eigval=eigenvalues == "signed",
    )
    theirs, w = OlmoHybridGatedDeltaNet(config, 0).double(), of_member(block.mixer)
    maps = {"q": "q.0", "k": "k.0", "v": "v.0", "a": "gate", "b": "beta", "g": "z"}
    weights = {f"{name}_proj.weight": w[f"{ours}.weight"] for name, ours in maps.items()}
    weights["conv1d.weight"] = torch.cat([as_conv1d(w[f"{name}.1.weight"]) for name in "qkv"])
    weights |= {"A_log": w["log_decay.log_rate"], "dt_bias": w["log_decay.step_bias"]}
    weights |= {"o_norm.weight": w["norm.gain"], "o_proj.weight": block.project.weight[0]}
    theirs.load_state_dict(weights)
    # The library's recurrence is in float32.
    torch.testing.assert_close(mixed(block, inputs()), theirs(inputs()), atol=2e-5, rtol=0)


@pytest.mark.parametrize("heads", range(1, 17))
def test_alibi_has_the_librarys_slopes(heads):
    changes = {"learner.positions": "alibi", "learner.heads": heads, "learner.capacity": heads}
    scheme = learner("transformer", changes).blocks[0].mixer.positions
    slopes = -scheme.shift_scores(torch.zeros(()), torch.ones(1, 1)).flatten()
    expected = build_alibi_tensor(torch.ones(1, 2), heads, torch.float32)[:, 0, 1]
    torch.testing.assert_close(slopes, expected, atol=0, rtol=1e-6)


def assert_uniform(weights, low, high):
    places = ((weights.flatten() - low) / (high - low)).sort().values
    even = torch.linspace(0, 1, len(places))
    assert 0 <= places[0] <= places[-1] <= 1
    assert (places - even).abs().max() < 2 / len(places) ** 0.5  # Kolmogorov's bound, at 0.1%


@pytest.mark.parametrize(
    ("family", "changes", "branches"), [("mamba", {}, 2), ("deltanet", {"learner.heads": 64}, 4)]
)
def test_a_published_layer_starts_as_torchs_layers_do(family, changes, branches):
    block = learner(family, changes, noise=0).blocks[0]
    for name, weight in of_member(block.mixer).items():
        if name.startswith("convolve") or name.endswith(".1.weight"):
            assert_uniform(weight, -0.5, 0.5)
        elif name.endswith(".weight"):
            assert_uniform(weight * weight.shape[1] ** 0.5, -1, 1)
        elif name.endswith("step_bias"):
            assert_uniform(nn.functional.softplus(weight).log10(), -3, -1)
        elif name == "log_decay.log_rate":
            assert_uniform(weight.exp(), 1, 16)
        elif name == "log_rate":
            torch.testing.assert_close(
                weight.exp().T.float(), torch.arange(1.0, 17).expand(128, -1)
            )
        else:
            assert (weight == 1).all(), name
    assert_uniform(block.project.weight * (2 * WIDTH * branches) ** 0.5, -1, 1)
