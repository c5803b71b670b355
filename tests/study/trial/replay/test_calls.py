"""A replayed operation gives torch's bits, whether or not a compiled kernel takes its place."""

import operator
from itertools import product

import pytest
import torch

from models.compiler.kernel import compiled_kernels
from study.trial.replay.tape import Tape

F32, F64, I64, BOOL = torch.float32, torch.float64, torch.int64, torch.bool
BINARY = ["add", "sub", "mul", "truediv", "eq", "ne", "lt", "gt", "ge"]


def drawn(dtype, seed):
    x = 3 * torch.randn(3, 19, generator=torch.Generator().manual_seed(seed), dtype=F64)
    x[:, :6] = x[:, :6].round().clamp(-1, 1)  # so that some are equal, and some are zero
    if dtype.is_floating_point:
        x[seed % 3, 7] = torch.nan
    return x.to(dtype)


def assert_replays(step, *dtypes):
    inputs = [drawn(dtype, i) for i, dtype in enumerate(dtypes)]
    found = torch.empty_like(step(*inputs))
    with compiled_kernels(), Tape() as tape:
        found.copy_(step(*inputs))
    for i, x in enumerate(inputs):
        x.copy_(drawn(x.dtype, 7 + i))
    tape.play()
    torch.testing.assert_close(found, step(*inputs), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", BINARY)
def test_arithmetic_and_comparisons(name):
    operation = getattr(operator, name)
    assert_replays(lambda a, b: operation(a, b[:, :1]), F32, F32)
    assert_replays(lambda a: operation(a, 0.1), F32)
    assert_replays(operation, I64, I64)
    assert_replays(operation, I64, F64)
    if name != "sub":
        assert_replays(operation, BOOL, BOOL)


def test_casts():
    for source, wanted in product([F32, F64, I64, BOOL], repeat=2):
        assert_replays(lambda x, to=wanted: x.nan_to_num().to(to, copy=True), source)


@pytest.mark.parametrize(
    "step",
    [
        lambda x, n: x.where(n > 0, 2),
        lambda x, n: n.where(x > 0, x[0]),
        lambda x, n: x.clone().gt_(n),
        lambda x, n: x.clone().mul_(n.double() / 7),
        lambda x, n: torch.add(x, n, alpha=2),
        lambda x, n: torch.div(x, 2, rounding_mode="floor"),
        lambda x, n: torch.ops.aten.copy(x, n),
        lambda x, n: -x * (2 - n) + x.clone().zero_(),
        lambda x, n: x.clamp(min=0.5) + n.clamp(max=1) + x.clamp(-1, 1),
        lambda x, n: n.sum(-1, keepdim=True) + (x > 0).sum((0, 1)) + n.T.sum(1),
        lambda x, n: n.cumsum(0) + (x.T > 0).cumsum(0).T + n[:1].cumsum(0),
        lambda x, n: x.cumsum(1) + x.sum(0),
        lambda x, n: x[1:2, 9:10].sum() + (n[2, 9:10] > 0).sum() + n.sum(),
        lambda x, n: torch.cat([x, n]),
        lambda x, n: torch.stack([x, n]) + torch.stack([n.T, x.T], -1).permute(2, 1, 0),
        lambda x, n: torch.cat([x.T, n[:1].T, x.new_empty(0)], -1),
        lambda x, n: torch.ops.aten.slice_backward(x, [3, 50], 1, 3, 41, 2),
    ],
)
def test_other_operations(step):
    assert_replays(step, F32, I64)
