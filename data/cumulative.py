"""The paper's two worked examples of a deep set, as tasks without a teacher."""

from data.batch import Batch
from data.regions import EVERYWHERE, Region
from data.streams import Streams
from data.task import Task
from data.vectors import Tokens

LOG_RANGE = 0.1


class RunningSum(Task):
    """The sum so far, y_t = Σ_{j≤t} x_j: the tokens 0.2, 0.5, 0.1 have the labels 0.2, 0.7, 0.8."""

    def __init__(self, tokens: Tokens) -> None:
        super().__init__()
        self.input_dim = self.output_dim = tokens.dim
        self.tokens = tokens

    def sample(
        self, streams: Streams, length: int, count: int, region: Region = EVERYWHERE
    ) -> Batch:
        x = self.tokens.draw(streams, length, count, region)
        y = x.cumsum(2)
        return Batch(x, y, hidden=y)


class RunningProduct(RunningSum):
    """The product so far, y_t = Π_{j≤t} x_j: 1.1, 1.0, 0.95 have the labels 1.1, 1.1, 1.045.

    Tokens are exp(u) for u within ±0.1, as a product of tokens from [0,1] vanishes by position 20.
    """

    token_centre = 1.0

    def sample(
        self, streams: Streams, length: int, count: int, region: Region = EVERYWHERE
    ) -> Batch:
        u = (2 * self.tokens.draw(streams, length, count, region) - 1) * LOG_RANGE
        h = u.cumsum(2)
        return Batch(u.exp(), h.exp(), hidden=h)
