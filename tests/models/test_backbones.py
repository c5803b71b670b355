"""A backbone takes a mixer for each block, and adds positions whichever mixer comes first."""

import pytest
import torch

from models import Shape, stack
from models.architecture import Architecture
from models.backbones import Bare, Residual
from models.mixer import MixerSpec
from models.mixers.mamba import Mamba
from models.mixers.transformer import Attention

ATTENTION = MixerSpec(
    Attention,
    {"attention": "softmax", "heads": 2, "window": None, "masked_heads": None}
    | {"slopes": "geometric", "log_scaling": False},
)
MAMBA = MixerSpec(
    Mamba,
    {"channel_state": 3, "convolution": 2, "eigenvalues": "positive"}
    | {"form": "published", "mamba_mlp": True},
)
SHAPE = Shape(input_dim=7, output_dim=7, padding=0)
TOKENS = torch.randint(1, 7, (1, 1, 9, 3), generator=torch.Generator().manual_seed(0))

orders = pytest.mark.parametrize(
    "mixers", [[MAMBA, ATTENTION], [ATTENTION, MAMBA]], ids=["mamba first", "attention first"]
)


def hybrid(mixers, backbone=Residual, positions="learned", seed=0):
    arch = Architecture(
        style="balanced",
        state_dim=8,
        width=8,
        hidden_layers=1,
        biases=True,
        input_map="identity",
        output_map="identity",
        backbone=backbone.__name__.lower(),
        init="scaled",
        positions=positions,
        max_positions=12,
    )
    model = backbone(SHAPE, arch, mixers).double().eval().requires_grad_(False)
    model.draw_as_teacher(torch.Generator().manual_seed(seed), TOKENS)
    return model


@orders
def test_each_block_has_its_own_mixer(mixers):
    assert [type(block.mixer) for block in hybrid(mixers).blocks] == [x.kind for x in mixers]


@orders
def test_a_hybrid_equals_its_blocks_applied_by_hand(mixers):
    model = hybrid(mixers)
    (table,) = (w for name, w in model.named_parameters() if ".positions." in name)
    stream = model.embedding(TOKENS) + table[:, :9].mT[..., None]
    for block in model.blocks:
        stream = stream + block.project(block.mixer(block.norm(stream)))
        stream = stream + block.mlp(stream)
    torch.testing.assert_close(model(TOKENS).y, model.embedding.scores(model.norm(stream)))


@orders
@pytest.mark.parametrize("backbone", [Residual, Bare])
@pytest.mark.parametrize("positions", ["learned", "rotary"])
def test_a_hybrid_is_causal(mixers, backbone, positions):
    model, changed = hybrid(mixers, backbone, positions), TOKENS.clone()
    changed[:, :, 4] = changed[:, :, 4] % 6 + 1
    moved = (model(TOKENS).y != model(changed).y).any(1).any(-1)[0]
    assert moved.tolist() == 4 * [False] + 5 * [True]


@orders
def test_a_stack_of_hybrids_computes_each_member(mixers):
    members = [hybrid(mixers, seed=seed) for seed in range(2)]
    together = stack(members)(TOKENS.expand(2, -1, -1, -1)).y
    torch.testing.assert_close(together, torch.cat([member(TOKENS).y for member in members]))
