"""Samplers of tokens that are points of [0,1]^n."""

from torch import Tensor, nn

from data.regions import Region
from data.streams import Streams


class Tokens(nn.Module):
    """A sampler that is uniform on a region of [0,1]^dim."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def draw(self, streams: Streams, length: int, count: int, region: Region) -> Tensor:
        return region.draw(streams, self.dim, length, count)


class Vocabulary(Tokens):
    """A sampler of `size` fixed points of [0,1]^dim. A larger vocabulary extends a smaller one."""

    words: Tensor  # (stack, dim, size)

    def __init__(self, dim: int, size: int, seed: int) -> None:
        super().__init__(dim)
        words = Streams([seed], "vocabulary").uniform(size, dim)
        self.register_buffer("words", words.mT.contiguous())

    def draw(self, streams: Streams, length: int, count: int, region: Region) -> Tensor:
        picks = streams.integers(self.words.shape[2], 1, length * count)
        return self.words.gather(2, picks.expand(-1, self.dim, -1)).view(
            -1, self.dim, length, count
        )
