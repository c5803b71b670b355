"""The model of the theorems: a causal mixer gives h_t, then y_t = ρ(h_t).

With several blocks, each block's y is the next one's x, at size `width`, and the hidden state is
the last block's. No residual stream carries positions on, so each block's input gets an encoding.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

from torch import Tensor, nn

from models.backbones.backbone import Backbone
from models.layers import MLP
from models.learner import Output
from models.mixer import Mixer, MixerSpec


class Bare(Backbone):
    def add_layers(self, mixers: Sequence[MixerSpec]) -> None:
        arch = self.arch
        self.mixers, self.rho = nn.ModuleList(), nn.ModuleList()
        sizes = [self.shape.input_dim, *[arch.width] * (len(mixers) - 1), self.shape.output_dim]
        for spec, (inputs, outputs) in zip(mixers, pairwise(sizes), strict=True):
            self.mixers.append(mixer := spec.build(inputs, arch))
            self.build_encoding(mixer, inputs)
            self.rho.append(MLP(mixer.size, outputs, arch.width, arch.hidden_layers, self.style))

    def all_mixers(self) -> list[Mixer]:
        return cast(list[Mixer], list(self.mixers))

    def hidden(self, x: Tensor) -> Tensor:
        first, *later = self.all_mixers()
        h: Tensor = first(self.add_positions(self.token_vectors(x), x, first))
        for rho, mixer in zip(self.rho, later, strict=False):
            h = mixer(self.add_positions(rho(h), x, mixer))
        return h

    def forward(self, x: Tensor) -> Output:
        h = self.hidden(x)
        return Output(self.output_map(self.rho[-1](h)), h)
