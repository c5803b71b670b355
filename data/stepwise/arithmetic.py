"""The arithmetic task of Goyal et al., "Neural Production Systems"."""

import torch

from data.batch import Batch
from data.regions import EVERYWHERE, Region
from data.stepwise.task import Stepwise
from data.streams import Streams


class Arithmetic(Stepwise):
    """A running calculation: y_t = y_{t-1} ∘ x_t from y_0 = 0, where ∘ is +, - or ×.

    x_t is uniform on [0, 1] and rounded to two decimals. +0.50, ×0.20, -0.30 has the labels 0.5,
    0.1, -0.2.
    """

    input_dim, output_dim, operands, operations = 5, 1, 2, 3

    def sample(
        self, streams: Streams, length: int, count: int, region: Region = EVERYWHERE
    ) -> Batch:
        u = streams.uniform(length, 2, count).transpose(1, 2)
        x = u[:, :1].round(decimals=2)
        operation = self.one_hot((u[:, 1:].double() * self.operations).long())
        plus, minus, times = operation.split(1, 1)
        factor, term = times * x + (1 - times), (plus - minus) * x
        y = [torch.zeros_like(x[:, :, 0])]
        for t in range(length):
            y.append(torch.addcmul(term[:, :, t], factor[:, :, t], y[-1]))
        values = torch.stack(y, 2)
        tokens = torch.cat([values[:, :, :-1], x, operation], 1)
        return Batch(tokens, values[:, :, 1:])
