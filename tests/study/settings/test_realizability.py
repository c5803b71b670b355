"""`realizable` is tested by doing what it promises: copying the teacher into the learner."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from data import Streams
from study.settings.realizability import realizable
from tests.helpers import FAMILIES, built, tokens, trial


@torch.no_grad()
def embed(teacher, learner):
    """Pads with zeros. With attention, each head goes to the start of the learner's head."""
    theirs, ours = teacher.state_dict(), learner.state_dict()
    rows = slice(None)
    if {k: w.shape for k, w in theirs.items()} == {k: w.shape for k, w in ours.items()}:
        learner.load_state_dict(theirs)
        return
    if heads := getattr(teacher.mixers[0], "heads", None):
        d = theirs["mixers.0.q.bias"].shape[1] // heads
        D = ours["mixers.0.q.bias"].shape[1] // learner.mixers[0].heads
        rows = torch.tensor([head * D + i for head in range(heads) for i in range(d)])
    for name, w in ours.items():
        w.zero_()
        if name not in theirs:
            continue
        index = [slice(size) for size in theirs[name].shape]
        if heads and name.split(".")[2] in "qkv":
            index[1] = rows
        if heads and name.startswith("rho") and name.endswith("layers.0.weight"):
            index[2] = rows
        w[tuple(index)] = theirs[name] * ((D / d) ** 0.5 if ".q." in name else 1)


@st.composite
def realizable_cells(draw):
    family = draw(st.sampled_from(FAMILIES))
    changes = {
        "teacher.style": draw(st.sampled_from(["balanced", "paper"])),
        "teacher.hidden_layers": draw(st.integers(0, 2)),
        "teacher.blocks": draw(st.integers(1, 2)),
        "learner.state_dim": draw(st.integers(4, 7)),
        "learner.width": draw(st.integers(5, 8)),
    }
    if family in ("mamba", "deltanet") or draw(st.integers(0, 5)) == 0:
        backbone = draw(st.sampled_from(["bare", "residual"]))
        changes |= {"teacher.backbone": backbone, "learner.state_dim": 4, "learner.width": 5}
    elif family == "transformer":
        schemes = ["none", "relative", "absolute", "rotary", "alibi", "hard_alibi"]
        positions = draw(st.sampled_from(schemes))
        heads = draw(st.integers(1 + (positions == "hard_alibi"), 2))
        more_heads = heads + draw(st.integers(0, positions != "alibi"))
        size = 4 // heads + (0 if positions == "rotary" else draw(st.integers(0, 2)))
        changes |= {
            "teacher.attention": draw(st.sampled_from(["softmax", "sigmoid", "relu2"])),
            "teacher.positions": positions,
            "teacher.heads": heads,
            "learner.heads": more_heads,
            "learner.state_dim": more_heads * size,
        }
        if positions == "none":
            added = ["none", "absolute", "learned", "randomized"]
            changes |= {"learner.positions": draw(st.sampled_from(added)), "eval.length": 20}
    return family, draw(st.integers(0, 99)), changes


@settings(max_examples=80)
@given(realizable_cells())
def test_a_teacher_embeds_exactly_in_a_realizable_learner(cell):
    assert realizable(trial(*cell).settings)
    task, learner = built(*cell)
    embed(task.f.double(), learner.double())
    torch.testing.assert_close(learner(tokens(20)).y, task.f(tokens(20)).y)


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("ssm", {"learner.state_dim": 3}),
        ("ssm", {"learner.width": 4}),
        ("ssm", {"learner.hidden_layers": 2}),
        ("ssm", {"learner.family": "rnn"}),
        ("ssm", {"learner.style": "paper"}),
        ("ssm", {"learner.blocks": 2}),
        ("ssm", {"learner.output_map": "exp"}),
        ("ssm", {"teacher.gap": 0.001}),
        ("ssm", {"learner.weight_step": 0.1}),
        ("ssm", {"teacher.weight_step": 0.25, "learner.weight_step": 0.1}),
        ("ssm", {"teacher.weight_step": 0.25, "learner.weight_limit": 1}),
        ("selective", {"learner.eigenvalues": "positive"}),
        ("deepset", {"learner.encoder_layers": 0}),
        ("transformer", {"learner.attention": "relu"}),
        ("transformer", {"learner.heads": 2}),
        ("transformer", {"learner.positions": "relative"}),
        ("transformer", {"teacher.positions": "rotary", "learner.state_dim": 6}),
        ("transformer", {"teacher.positions": "relative", "learner.window": 9}),
    ],
    ids=str,
)
def test_no_guarantee_is_claimed_across_a_gap(family, changes):
    assert not realizable(trial(family, 0, changes).settings)


@pytest.mark.parametrize(
    "changes",
    [
        {"teacher.hidden_layers": 0, "learner.width": 1},
        {"teacher.weight_step": 0.5, "learner.weight_step": 0.25},
        {"teacher.weight_step": 0.5, "learner.weight_step": None},
    ],
)
def test_an_unused_width_or_a_finer_grid_is_no_gap(changes):
    assert realizable(trial("rnn", 0, changes).settings)


@pytest.mark.parametrize(
    ("name", "maps", "bias"),
    [
        ("running_sum", {}, 0.5),
        ("running_product", {"learner.input_map": "log", "learner.output_map": "exp"}, 0),
    ],
)
@torch.no_grad()
def test_a_linear_deep_set_realizes_the_running_tasks(name, maps, bias):
    changes = {"data.task": name, "learner.family": "deepset", "learner.state_dim": 3}
    assert not realizable(trial(None, 0, changes).settings)
    changes |= maps | {"learner.hidden_layers": 0}
    assert realizable(trial(None, 0, changes).settings)
    task, learner = built(None, 0, changes)
    for layer, b in [(learner.mixers[0].phi.layers[0], bias), (learner.rho[0].layers[0], 0)]:
        layer.weight.copy_(torch.eye(3))
        layer.bias.fill_(b)
    batch = task.sample(Streams([0], "test"), 30, 4)
    torch.testing.assert_close(learner(batch.tokens).y, batch.labels)
