"""The shape that every family shares: a causal mixer gives h_t, then y_t = ρ(h_t).

With several blocks, each block's y is the next one's x, at size `width`, and the hidden state is
the last block's.
"""

from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn

from models.architecture import Architecture
from models.layers import MLP
from models.learner import Learner, Output
from models.styles import STYLES, Activation, identity

MAPS: dict[str, Activation] = {"identity": identity, "log": torch.log, "exp": torch.exp}


class Mixer(nn.Module):
    """(stack, inputs, time, batch) -> (stack, state_dim, time, batch), never looking ahead."""

    paper_std: ClassVar[float] = 0.6  # of a teacher's weights, in the paper's style

    def __init__(self, inputs: int, arch: Architecture) -> None:
        super().__init__()
        self.style = STYLES[arch.style]

    @classmethod
    def build(cls, arch: Architecture) -> "SequenceModel":
        return SequenceModel(cls, arch)


class SequenceModel(Learner):
    def __init__(self, mixer: type[Mixer], arch: Architecture) -> None:
        super().__init__()
        self.style = STYLES[arch.style]
        self.paper_std = mixer.paper_std
        self.enter, self.leave = MAPS[arch.input_map], MAPS[arch.output_map]
        centred = self.style.centres_tokens and self.enter is identity
        self.centre = arch.token_centre if centred else 0.0
        self.mixers, self.rho = nn.ModuleList(), nn.ModuleList()
        sizes = [arch.input_dim, *[arch.width] * (arch.blocks - 1), arch.output_dim]
        for inputs, outputs in pairwise(sizes):
            self.mixers.append(mixer(inputs, arch))
            self.rho.append(
                MLP(arch.state_dim, outputs, arch.width, arch.hidden_layers, self.style)
            )

    def hidden(self, x: Tensor) -> Tensor:
        first, *later = self.mixers
        h: Tensor = first(self.enter(x) - self.centre)
        for rho, mixer in zip(self.rho, later, strict=False):
            h = mixer(rho(h))
        return h

    def forward(self, x: Tensor) -> Output:
        h = self.hidden(x)
        return Output(self.leave(self.rho[-1](h)), h)
