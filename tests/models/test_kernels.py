"""Each compiled kernel, in float32, against its plain equation in float64, gradients included."""

import copy
import itertools
from functools import partial

import pytest
import torch

from models.compiler import kernel
from models.compiler.kernel import compiled_kernels
from models.compiler.target import host
from models.kernels import activations
from models.kernels.convolution import lagged_sum
from models.kernels.embedding import look_up
from models.kernels.norms import layer_norm, rms_norm, with_length
from models.kernels.pointwise import pointwise, update
from models.kernels.product import TILES, product, product_into
from models.kernels.qr import orthogonal_factor
from models.kernels.ranking import largest
from models.kernels.recurrence import Cell, elman, prefix_sum, recur
from models.kernels.softmax import attention, log_likelihood
from models.kernels.sums import member_mean
from models.mixers import gru, lstm, selective
from models.mixers.attention_kernels import dot_pairs, weighted_sum
from models.mixers.deltanet_kernel import delta_rule
from models.mixers.mamba_kernel import selective_scan
from tests.helpers import tokens
from tests.models.test_families import teacher, variants

NARROW = host()._replace(features=host().features.replace("+avx512", "-avx512"))


@pytest.fixture(params=dict.fromkeys([host(), NARROW]), ids=lambda x: f"{x.lanes} lanes")
def target(request):
    """Serve one width of vector, and fill new tensors with NaN, so that reading one shows."""
    torch.use_deterministic_algorithms(True)
    with compiled_kernels(request.param):
        yield request.param
    torch.use_deterministic_algorithms(False)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))


def assert_close(found, expected, tolerance=2e-5):
    assert (found - expected).abs().max() <= tolerance * expected.abs().max() + 1e-6


def assert_follows_plain(function, *inputs):
    launches, sides = [], []
    listening = kernel.LISTENER.set(launches.append)
    for dtype in (torch.float64, torch.float32):
        assert not launches
        leaves = [x.to(dtype).detach().requires_grad_() for x in inputs]
        y = function(*leaves)
        to_y = normal(*y.shape).to(dtype)
        sides.append([y, *torch.autograd.grad(y, leaves, to_y, materialize_grads=True)])
    kernel.LISTENER.reset(listening)
    assert len(launches) >= 2
    for expected, found in zip(*sides, strict=True):
        assert_close(found, expected)


@pytest.mark.parametrize("name", ["exp", "sigmoid", "tanh", "silu", "gelu", "softplus"])
def test_an_activation_and_its_slope_are_right_to_a_few_roundings(name, target):
    function = getattr(activations, name)
    small = torch.logspace(-30, 0, 1001)
    x = torch.cat([torch.linspace(-80, 80, 20_001), small, -small]).requires_grad_()
    found, expected = function(x), function.plain(x.double())
    if name == "tanh":  # The plain one may go by a sigmoid, which loses the smallest values.
        expected = x.double().tanh()
    floor = 3e-7 if name == "gelu" else 1e-37  # Its lower tail is exact only in absolute terms.
    torch.testing.assert_close(found.double(), expected, rtol=5e-7, atol=floor)
    slopes = (torch.autograd.grad(y.sum(), x)[0] for y in (found, expected))
    torch.testing.assert_close(*slopes, rtol=2e-6, atol=2e-6)


@pytest.mark.parametrize("name", ["exp", "sigmoid", "tanh", "silu", "gelu", "softplus"])
def test_an_activation_saturates_and_keeps_a_nan(name, target):
    function = getattr(activations, name)
    x = torch.tensor([-1e30, -200, 0, 200, 1e30, torch.nan])
    torch.testing.assert_close(function(x), function.plain(x), equal_nan=True)


@pytest.mark.parametrize("size", [1, 37])
def test_a_formula_takes_broadcast_and_strided_inputs(size, target):
    formula = pointwise(lambda x, a, b, y: (1 - x * a) * activations.silu(y - b) - x)
    x, y = normal(2, 3, 5, size), normal(2, size, 5, 3).transpose(1, 3)
    assert_follows_plain(formula, x, normal(2, 1, 1, size), normal(2, 3, 1, 1), y)


def test_an_update_writes_only_its_own_places(target):
    whole = torch.zeros(4, 41)
    part = whole[1:3, 2:39:2]
    update([part], lambda x, y: x + y, part, 1.0)
    assert part.eq(1).all() and whole.sum() == part.numel()


@pytest.mark.parametrize(
    ("rows", "terms", "columns"), [(1, 1, 1), (7, 1, 3), (23, 19, 70), (5, 131, 6), (1, 70, 1)]
)
@pytest.mark.parametrize("turned", ["", "a", "b", "ab"])
def test_a_product_in_each_layout(rows, terms, columns, turned, target):
    a, b = normal(2, rows, terms), normal(2, terms, columns, seed=1)
    a, b = (x.mT.contiguous().mT if n in turned else x for n, x in zip("ab", (a, b), strict=True))
    assert_follows_plain(product, a, b)
    assert_follows_plain(product, a, b, normal(2, 1, columns))
    assert_follows_plain(product, a, b, normal(2, rows, 1))


def test_every_tile_gives_the_same_bits_and_writes_only_its_result(target, monkeypatch):
    a, b, results = normal(2, 13, 9), normal(2, 9, 71), []
    for tile, small in itertools.product(TILES[target.lanes], (0, 32)):
        monkeypatch.setattr("models.kernels.product.SMALL_SIDE", small)
        monkeypatch.setattr("models.kernels.product._tile", lambda *sizes, tile=tile: tile)
        results.append(whole := torch.zeros(2, 30, 140))
        product_into(whole[:, 1:14, 1:72], a, b)
        assert torch.equal(whole, results[0]) and whole.count_nonzero() == 2 * 13 * 71
    assert_close(whole[:, 1:14, 1:72], a @ b)


def test_a_product_of_the_wrong_shapes_is_refused(target):
    with pytest.raises(ValueError, match="does not give"):
        product(normal(1, 3, 4), normal(1, 5, 3))


@pytest.mark.parametrize("size", [3, 16, 37])
def test_the_norms(size, target):
    x, gain, bias = normal(2, 3, 5, size) + 2, normal(2, size), normal(2, size, seed=1)
    assert_follows_plain(layer_norm, x, gain, bias)
    assert_follows_plain(partial(layer_norm, bias=None), x, gain)
    assert_follows_plain(rms_norm, x, gain)
    assert_follows_plain(rms_norm, x.unflatten(2, (1, 5)), gain)
    assert_follows_plain(partial(with_length, length=3.0), x)


@pytest.mark.parametrize("length", [1, 3, 6])
def test_the_convolution(length, target):
    x, weight = normal(2, 3, length, 19), normal(2, 4, 19)
    assert_follows_plain(lagged_sum, x, weight)
    assert_follows_plain(lagged_sum, x, weight, normal(2, 19))


CELLS = {"rnn": elman(activations.tanh), "gru": gru.CELL, "lstm": lstm.CELL, **selective.CELLS}


@pytest.mark.parametrize("name", CELLS)
@pytest.mark.parametrize(("units", "length"), [(1, 1), (11, 5)])
def test_a_recurrence(name, units, length, target):
    cell: Cell = CELLS[name]
    matrix = [] if name in selective.CELLS else [normal(2, units * cell.gates, units) / units]
    assert_follows_plain(partial(recur, cell), normal(2, units * cell.gates, length, 19), *matrix)


def test_an_index_outside_its_table_or_its_classes_gives_nan(target):
    index = torch.tensor([-1, 4, 5]).expand(2, 3).unsqueeze(2)
    for found in (look_up(normal(2, 5, 3), index), log_likelihood(normal(2, 3, 5), index)):
        assert found.isnan().all(2).tolist() == [[True, False, True]] * 2


def test_a_long_prefix_sum_keeps_its_precision(target):
    x = torch.full((1, 1, 10**6, 1), 0.1)
    assert_close(prefix_sum(x), x.double().cumsum(2), 1e-7)


@pytest.mark.parametrize("squared", [False, True])
def test_a_table_and_a_mean(squared, target):
    index = torch.tensor([[4, 0, 4], [2, 1, 0]]).unsqueeze(2)
    assert_follows_plain(lambda x: member_mean(look_up(x, index), squared), normal(2, 5, 83))


def test_the_prefix_sum(target):
    assert_follows_plain(prefix_sum, normal(2, 3, 20, 19))


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (5, 19), (19, 19), (101, 101), (70, 150)])
def test_attention_by_rows(queries, keys, target):
    seen = torch.ones(keys, keys).tril().log()[-queries:]
    q, k, v = (normal(2, 3, 2, n, 5, seed=i) for i, n in enumerate([queries, keys, keys]))
    shift = normal(2, 1, 2, queries, keys)
    assert_follows_plain(lambda q, k, v, b: attention(q, k, v, b + seen), 3 * q, k, v, shift)


def test_attention_along_the_batch(target):
    q, k, v = (normal(2, 2, 3, 5, 70, seed=i) for i in range(3))
    assert_follows_plain(lambda q, k, v: weighted_sum(dot_pairs(q, k), v), q, k, v)


@pytest.mark.parametrize("classes", [2, 16, 37])
def test_the_log_likelihood(classes, target):
    labels = torch.arange(2 * 37).view(2, 37, 1) % classes
    assert_follows_plain(partial(log_likelihood, labels=labels), 30 * normal(2, 37, classes))


def test_the_log_likelihood_is_right_to_a_few_roundings_and_keeps_a_nan(target):
    logits = torch.linspace(0, 20, 500)[:, None] * normal(500, 300)
    logits[7, 5], labels = torch.nan, logits.argmax(1, keepdim=True)
    found, expected = (log_likelihood(x, labels).double() for x in (logits, logits.double()))
    torch.testing.assert_close(found, expected, rtol=5e-7, atol=5e-7, equal_nan=True)


@pytest.mark.parametrize(("size", "count"), [(1, 1), (5, 0), (16, 16), (150, 41), (150, 150)])
def test_the_largest_values_come_in_order_and_no_place_twice(size, count, target):
    x = (5 * normal(2, 3, size)).round()  # so that some are equal
    places = largest(x, count)
    assert torch.equal(x.gather(2, places), x.sort(descending=True).values[..., :count])
    assert all(len(set(row)) == count for row in places.flatten(0, 1).tolist())
    with pytest.raises(RuntimeError, match="out of range"):
        largest(x, size + 1)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(("length", "channels", "N"), [(1, 1, 1), (6, 19, 18)])
def test_mambas_scan(signed, length, channels, N, target):
    delta, u = (normal(2, 3, length, channels, seed=i) for i in range(2))
    B, C = (normal(2, 3, length, N, seed=i) for i in range(2, 4))
    A = -normal(2, N, channels).abs()
    assert_follows_plain(partial(selective_scan, signed=signed), delta.abs(), A, u, B, C)


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize(
    ("length", "steps", "d", "values"),
    [(1, 1, 2, 2), (27, 1, 19, 19), (5, 3, 19, 19), (27, 2, 9, 18)],
)
def test_the_delta_rule(gated, length, steps, d, values, target):
    sizes = (length, d), (length * steps, d), (length * steps, values)
    q, k, v = (normal(2, 3, *size, seed=i) for i, size in enumerate(sizes))
    beta, log_alpha = 2 * normal(2, 3, length * steps, 1).sigmoid(), -normal(2, 3, length, 1).abs()
    inputs = q, k / k.norm(dim=3, keepdim=True), v, beta
    if gated:
        assert_follows_plain(delta_rule, *inputs, log_alpha)
    else:
        assert_follows_plain(partial(delta_rule, log_alpha=None), *inputs)


@pytest.mark.parametrize("size", [1, 2, 16, 37])
@pytest.mark.parametrize("scale", [1, 1e-30])
def test_the_orthogonal_factor(size, scale, target):
    a = normal(3, size, size)
    assert_close(orthogonal_factor(scale * a), torch.linalg.qr(a.double()).Q, 1e-4)


@pytest.mark.parametrize("rank", [0, 1, 5])
def test_the_orthogonal_factor_of_a_singular_matrix(rank, target):
    a = normal(3, 19, rank) @ normal(3, rank, 19, seed=1)
    q = orthogonal_factor(a)
    assert_close(q.mT @ q, torch.eye(19))
    assert_close(q @ (q.mT @ a).triu(), a)


@variants
def test_a_whole_model_follows_its_plain_self(family, options):
    plain = teacher(family, options)[0].requires_grad_()
    x, sides = tokens(7, count=3), []
    with compiled_kernels():
        for model, dtype in ((plain, torch.float64), (copy.deepcopy(plain).float(), torch.float32)):
            y = model(x.to(dtype)).y
            gradients = torch.autograd.grad(y, model.parameters(), normal(*y.shape).to(dtype))
            sides.append([y, torch.cat([g.flatten() for g in gradients])])
    for expected, found in zip(*sides, strict=True):
        assert_close(found, expected, 2e-4)
