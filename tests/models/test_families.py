import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from models import member_state, stack
from models.kernels import activations
from models.mixers import transformer
from study.settings.dotted import section
from tests.helpers import FAMILIES, built, tokens, trial
from tests.models import oracles

ATTENTIONS = ["softmax", "sigmoid", "relu", "relu2", "linear"]
VARIANTS = [
    *(
        (f, {"style": s, "hidden_layers": n})
        for f in FAMILIES
        for s, n in [("balanced", 1), ("paper", 2), ("paper", 0)]
    ),
    *((family, {"blocks": 2}) for family in FAMILIES),
    *((family, {"blocks": 2, "backbone": "residual"}) for family in FAMILIES),
    *(("rnn", {"backbone": "residual", "hidden_layers": n}) for n in (0, 2)),
    ("mamba", {"eigenvalues": "signed", "convolution": 0, "channel_state": 3}),
    ("deltanet", {"householder": 3, "heads": 2}),
    ("deltanet", {"householder": 2, "gated": False, "eigenvalues": "positive", "convolution": 0}),
    *(
        ("transformer", {"backbone": backbone, "positions": positions, "heads": 4, "blocks": 2})
        for backbone in ["bare", "residual"]
        for positions in ["learned", "alibi", "hard_alibi"]
    ),
    *(
        ("transformer", {"backbone": "residual", "positions": positions, "heads": 2, "blocks": 2})
        for positions in ["relative", "absolute", "rotary"]
    ),
    ("transformer", {"backbone": "residual", "attention": "relu", "positions": "alibi"}),
    ("mamba", {"form": "published"}),
    ("mamba", {"backbone": "residual", "form": "simplified"}),
    ("mamba", {"backbone": "residual", "width": 17, "mamba_mlp": False, "eigenvalues": "signed"}),
    ("deltanet", {"backbone": "residual", "form": "simplified"}),
    ("deltanet", {"backbone": "residual", "householder": 2, "heads": 2, "eigenvalues": "signed"}),
    ("deltanet", {"form": "published", "gated": False, "convolution": 0}),
    *(
        ("transformer", {"backbone": backbone, "heads": 3, "state_dim": 6} | options)
        for backbone in ["bare", "residual"]
        for options in [
            {"positions": "forgetting"},
            {"positions": "alibi", "log_scaling": True},
            {"positions": "hard_alibi", "window": 9},
            {"positions": "rotary", "window": 3},
        ]
    ),
    ("transformer", {"attention": "sigmoid", "positions": "forgetting", "window": 5}),
    ("mamba+transformer", {"backbone": "residual", "blocks": 3, "positions": "learned"}),
    ("transformer+deltanet", {"backbone": "residual", "positions": "forgetting", "window": 4}),
    ("selective+mamba+gru", {"backbone": "residual"}),
    ("deltanet+mamba", {}),
    ("selective", {"eigenvalues": "positive"}),
    ("deepset", {"hidden_layers": 0, "encoder_layers": 2}),
    *(
        ("transformer", {"attention": attention, "positions": positions, "heads": 2})
        for attention in ATTENTIONS
        for positions in ["none", "relative", "absolute", "rotary"]
    ),
]
variants = pytest.mark.parametrize(("family", "options"), VARIANTS, ids=str)


def teacher(family, options, seed=0):
    changes = {f"teacher.{name}": value for name, value in options.items()} | {"eval.length": 30}
    settings = section(trial(family, seed, changes).settings, "teacher")
    return built(family, seed, changes)[0].f.double(), settings


def assert_follows_oracle(model, settings, length):
    x = tokens(length, count=2)
    weights = {name: w[0].numpy() for name, w in model.state_dict().items()}
    output = model(x)
    for sequence in range(2):
        y, h = oracles.model(weights, x[0, :, :, sequence].T.numpy(), settings)
        np.testing.assert_allclose(output.y[0, :, :, sequence].T, y, atol=1e-10)
        np.testing.assert_allclose(output.hidden[0, :, :, sequence].T, h, atol=1e-10)


@variants
def test_model_follows_its_equations(family, options):
    model, settings = teacher(family, options)
    for parameter in model.parameters():  # so that biases which start at zero are tested too
        parameter += 0.1 * torch.randn(parameter.shape, generator=torch.Generator().manual_seed(1))
    for length in (1, 7, 27):  # short and long sequences take different kernels
        assert_follows_oracle(model, settings, length)


@pytest.mark.parametrize("attention", ["softmax", "relu"])
@pytest.mark.parametrize(
    ("positions", "backbone"),
    [("relative", "bare"), ("rotary", "bare"), ("alibi", "residual"), ("forgetting", "residual")],
)
def test_attention_in_runs_of_queries_follows_its_equations(
    attention, positions, backbone, monkeypatch
):
    monkeypatch.setattr(transformer, "MAX_SCORES", 200)
    options = {"attention": attention, "positions": positions, "backbone": backbone}
    options["log_scaling"] = positions == "forgetting"
    assert_follows_oracle(*teacher("transformer", options), 23)


@variants
def test_later_tokens_never_move_a_label_and_earlier_ones_do(family, options):
    model, _ = teacher(family, options)

    @given(st.integers(0, 999), st.integers(3, 24), st.data())
    def check(seed, length, data):
        cut = data.draw(st.integers(1, length - 1))
        x, other = tokens(length, seed=seed), tokens(length, seed=seed + 1)
        y = model(x).y
        new_future = model(torch.cat([x[:, :, :cut], other[:, :, cut:]], 2)).y
        new_past = model(torch.cat([other[:, :, :cut], x[:, :, cut:]], 2)).y
        assert torch.equal(new_future[:, :, :cut], y[:, :, :cut])
        assert not torch.equal(new_past[:, :, cut], y[:, :, cut])

    check()


@given(st.integers(0, 999), st.permutations(range(8)), st.sampled_from(["balanced", "paper"]))
def test_a_deep_set_ignores_the_order_of_its_prefix(seed, order, style):
    model, _ = teacher("deepset", {"style": style}, seed)
    x = tokens(8, seed=seed)
    torch.testing.assert_close(model(x[:, :, order]).y[:, :, -1], model(x).y[:, :, -1])


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("rnn", {}),
        ("deepset", {}),
        ("transformer", {"heads": 2}),
        ("transformer", {"positions": "forgetting", "backbone": "residual"}),
        ("transformer", {"attention": "sigmoid", "positions": "relative"}),
    ],
)
def test_gradients_match_finite_differences(family, options):
    model, _ = teacher(family, options)
    assert torch.autograd.gradcheck(lambda x: model(x).y, tokens(5, count=2).requires_grad_())


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_can_be_pickled(family):
    model, _ = teacher(family, {"style": "paper"})
    assert torch.equal(pickle.loads(pickle.dumps(model))(tokens(3)).y, model(tokens(3)).y)


def test_the_fast_tanh_is_tanh_to_rounding(monkeypatch):
    monkeypatch.setattr(activations, "_has_fast_tanh", lambda: False)
    x = torch.linspace(-20, 20, 10_001, dtype=torch.float64)
    assert (activations.tanh(x) - x.tanh()).abs().max() < 1e-15
    assert torch.autograd.gradcheck(activations.tanh, tokens(2).requires_grad_())


@pytest.mark.parametrize("backbone", ["bare", "residual"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_stack_computes_each_member_and_gives_its_weights_back(family, backbone):
    members = [teacher(family, {"backbone": backbone}, seed)[0] for seed in range(3)]
    for i, parameter in enumerate(p for member in members for p in member.parameters()):
        parameter += 0.01 * (i % 7)  # so that the members' norms differ too
    inputs = [tokens(6, seed=seed) for seed in range(3)]
    joined = stack(members)
    y = joined(torch.cat(inputs)).y
    for i, (member, x) in enumerate(zip(members, inputs, strict=True)):
        torch.testing.assert_close(y[i : i + 1], member(x).y)
        torch.testing.assert_close(member_state(joined, i, 3), dict(member.state_dict()))
