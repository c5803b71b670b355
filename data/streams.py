"""Random streams, keyed by a seed and a purpose and by nothing else.

Two trials with one seed therefore share their teacher and their test tokens, whatever else differs,
and a learner's draws do not depend on its neighbours in a stack.
"""

import hashlib
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from data.random_bits import MANTISSA, first_states, next_uniforms

CPU = torch.device("cpu")


def key(seed: int, purpose: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed}/{purpose}".encode()).digest()[:8], "big") >> 1


def generator(seed: int, purpose: str, device: torch.device = CPU) -> torch.Generator:
    return torch.Generator(device).manual_seed(key(seed, purpose))


class Streams:
    """One stream for each member of a stack. Members with one seed share their draws.

    Draws are the same on every device, unless `on_device` asks a GPU to make its own. They are
    float32 values in every `dtype`, so that a change of precision does not change the sequences.
    """

    def __init__(
        self,
        seeds: Sequence[int],
        purpose: str,
        device: torch.device = CPU,
        on_device: bool = False,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        distinct = list(dict.fromkeys(seeds))
        self.device, self.dtype, self.size = device, dtype, len(seeds)
        self.generators: list[torch.Generator] = []
        if on_device and device != CPU:
            self.generators = [generator(seed, purpose, device) for seed in distinct]
        self._states = first_states([key(seed, purpose) for seed in distinct])
        self._sources = [distinct.index(seed) for seed in seeds]  # by member
        self._source_index = None
        if len(distinct) < len(seeds):
            self._source_index = torch.tensor(self._sources, device=device)

    def uniform(self, *shape: int, then: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Draw (stack, *shape) on [0, 1). `then` transforms draws before members share them."""
        if self.generators:
            u = torch.empty(len(self.generators), *shape, device=self.device)
            for row, source in zip(u, self.generators, strict=True):
                row.uniform_(generator=source)
        else:
            u = next_uniforms(self._states, math.prod(shape)).view(-1, *shape).to(self.device)
        if then is not None:
            u = then(u)
        return (u if self._source_index is None else u[self._source_index]).to(self.dtype)

    def integers(self, below: int, *shape: int) -> Tensor:
        # Two draws each, since 24 bits alone would favour some rows of a large training set.
        high, low = self.uniform(*shape, 2).double().unbind(-1)
        return ((high + low * 2.0**-MANTISSA) * below).long()

    def normal(self, *shape: int) -> Tensor:
        # Centred on its cell of the 24-bit lattice, a draw is never 0 or 1.
        centred = self.uniform(*shape).mul(2).sub(1).add(2.0**-MANTISSA)
        return centred.erfinv() * math.sqrt(2)

    def state_dict(self) -> dict[str, Tensor]:
        """Return how far each stream has come, in a row for each member."""
        if self.generators:
            return {
                "generator": torch.stack([self.generators[i].get_state() for i in self._sources])
            }
        return {"bits": self._states[self._sources]}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for member, i in enumerate(self._sources):
            if self.generators:
                self.generators[i].set_state(state["generator"][member].clone())
            else:
                self._states[i] = state["bits"][member]
