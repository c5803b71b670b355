"""Launches that are joined into one call."""

import gc
import operator

import torch

from models.compiler.chain import chained
from models.kernels.pointwise import prepare


def test_a_chain_keeps_the_order_of_its_calls_and_the_memory_that_they_read():
    x, seen = torch.ones(3), []

    def launch(operation, value):
        return prepare([x], operation, x, torch.full((3,), value)).bind()

    def look():
        seen.append(x.tolist())

    first = [launch(operator.add, 2.0), launch(operator.mul, 5.0)]
    calls = chained([*first, look, look, launch(operator.sub, 1.0)])
    del first
    gc.collect()
    others = [torch.full((3,), torch.nan) for _ in range(100)]  # They would take freed memory.
    for call in calls:
        call()
    del others
    assert len(calls) == 4
    assert seen == [[15.0] * 3] * 2 and x.tolist() == [14.0] * 3
