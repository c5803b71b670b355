"""A seed gives the same numbers, bit for bit, whatever stack it trains in.

Sizes are odd, so that no tensor ends at a whole vector and no member starts at an aligned address.
"""

from dataclasses import replace

import pytest
import torch

from models.compiler.kernel import compiled_kernels
from models.kernels import activations
from study.scheduling.stacks import group_into_stacks
from study.settings.study_file.resources import Resources
from study.trial import run_stack
from tests.helpers import MODELS, on_tokens, trial
from tests.study.trial.test_checkpoints import RULES, assert_identical, unbroken

ODD = {"train.steps": 44, "train.batch_size": 33, "train.clip_norm": 0.1, "eval.sequences": 16}
VECTORS = {"teacher.state_dim": 3, "data.train_length": 3, "eval.length": 4}
LONG = {"data.train_length": 30, "eval.length": 31}
TOKENS = {"learner.blocks": 1, "data.train_length": 9, "eval.length": 10}
CASES = {
    **{
        f"{family} on {backbone}": (family, VECTORS | {"teacher.backbone": backbone})
        for family in MODELS
        for backbone in ("bare", "residual")
    },
    "rules": (None, RULES),
    "sides of one": ("rnn", VECTORS | {"data.dim": 1, "teacher.width": 21, "teacher.state_dim": 1}),
    "the paper's style": ("deepset", VECTORS | {"teacher.style": "paper"}),
    "long attention": ("transformer", LONG),
    "long attention of size one": ("transformer", LONG | {"teacher.state_dim": 1}),
    "tokens": on_tokens(changes=TOKENS | {"learner.positions": "learned"})[::2],
    "forgetting": on_tokens(
        "swap_lookup",
        "transformer+deltanet",
        TOKENS | {"learner.blocks": 2, "learner.positions": "forgetting", "learner.window": 5},
    )[::2],
    "log scaling": (
        "transformer",
        {"teacher.log_scaling": True, "teacher.positions": "forgetting"},
    ),
    "restarts": ("ssm", VECTORS | {"train.recipe": "exact", "learner.capacity": 2}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_trial_is_the_same_alone_in_a_stack_and_resumed_into_another(case):
    family, changes = CASES[case]
    first, middle, last = (trial(family, seed, ODD | changes) for seed in range(3))
    stacked, kept = unbroken([first, middle, last])
    assert_identical(run_stack([last]), stacked[2:])
    assert_identical(run_stack([last, middle], kept[40]), stacked[:0:-1])


def test_members_that_differ_in_rate_gap_and_noise_are_each_as_alone():
    trials = [
        trial("gru", seed, ODD | {"train.lr": lr, "teacher.gap": gap, "data.label_noise": noise})
        for seed, lr, gap, noise in [(0, 0.01, 0.1, 0), (1, 0.003, 0.1, 0.2), (0, 0.01, 0.5, 0.1)]
    ]
    assert_identical(run_stack(trials), [run_stack([made])[0] for made in trials])


@pytest.mark.parametrize("name", ["sigmoid", "silu", "gelu", "softplus", "exp", "tanh"])
def test_a_function_rounds_each_member_alike(name):
    function = getattr(activations, name)
    x = torch.randn(50, 7, generator=torch.Generator().manual_seed(0))
    with compiled_kernels():
        assert torch.equal(function(x), torch.cat([function(member) for member in x.split(1)]))


def test_trials_that_would_round_by_their_stack_train_alone(written):
    def sizes(made, **resources):
        trials = [replace(made, seed=seed) for seed in range(3)]
        return list(
            map(len, group_into_stacks(trials, Resources(**resources), on_gpu=False, slots=1))
        )

    assert sizes(trial()) == [3]
    assert sizes(trial(), cpus=2) == [1, 1, 1]
    files = {"f.py": "def f(x):\n    return x", "d.tsv": "input\ttarget\na\tb\na a\tc\n"}
    for data in ("{task: f.py:f}", "{file: d.tsv, held_out: 0}"):
        (cell,) = written(files, f"data: {data}\nlearner.family: ssm").cells
        assert sizes(replace(trial(), settings=cell.settings)) == [1, 1, 1]
