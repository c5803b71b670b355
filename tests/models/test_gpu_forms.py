"""The forms that some equations take on a GPU, against their plain ones, both on the CPU."""

import pytest
import torch

from models.kernels import embedding, product, softmax
from tests.models.test_kernels import normal


def drawn(below, *shape):
    return torch.randint(below, shape, generator=torch.Generator().manual_seed(0))


CASES = {
    "product": (product.product, normal(2, 390, 5), normal(2, 5, 7)),
    "sum and product": (product.product, normal(2, 512, 5), normal(2, 7, 5).mT, normal(2, 1, 7)),
    "look-up": (embedding.look_up, normal(2, 9, 4), drawn(9, 2, 16, 24, 1)),
    "likelihood": (softmax.log_likelihood, normal(2, 3, 4, 9), drawn(9, 2, 3, 4, 1)),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_those_of_the_plain_form(name, monkeypatch):
    function, *given = CASES[name]
    inputs = [x.double().requires_grad_() if x.is_floating_point() else x for x in given]

    def results():
        y = function(*inputs)
        return y, *torch.autograd.grad(y.sin().sum(), [x for x in inputs if x.requires_grad])

    plain = results()
    for module in (embedding, product, softmax):
        monkeypatch.setattr(module, "is_learning_on_gpu", lambda x: True)
    found = results()
    torch.testing.assert_close(found, plain)


@pytest.mark.parametrize(
    ("rows", "terms", "pieces"), [(255, 4, 1), (390, 5, 3), (6528, 64, 32), (6528, 1024, 6)]
)
def test_pieces_are_equal_and_no_shorter_than_a_row(rows, terms, pieces):
    assert product.count_pieces(torch.empty(1, rows, terms, device="meta")) == pieces
