"""The model of the theorems: a causal mixer gives h_t, then y_t = ρ(h_t).

With several blocks, each block's y is the next one's x, at size `width`, and the hidden state is
the last block's.
"""

from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

from torch import Tensor, nn

from models.architecture import Architecture
from models.backbones.backbone import Backbone
from models.layers import MLP
from models.learner import Output

if TYPE_CHECKING:
    from models.mixer import Mixer


class Bare(Backbone):
    def add_layers(self, mixer: type["Mixer"], arch: Architecture, options: dict[str, Any]) -> None:
        self.mixers, self.rho = nn.ModuleList(), nn.ModuleList()
        sizes = [self.shape.input_dim, *[arch.width] * (arch.blocks - 1), self.shape.output_dim]
        for inputs, outputs in pairwise(sizes):
            self.mixers.append(made := mixer(inputs, arch, **options))
            self.rho.append(MLP(made.size, outputs, arch.width, arch.hidden_layers, self.style))

    def all_mixers(self) -> list["Mixer"]:
        return cast(list["Mixer"], list(self.mixers))

    def hidden(self, x: Tensor) -> Tensor:
        (first, *later), placing = self.all_mixers(), self.placing(x)
        h: Tensor = first(first.mark(self.vectors(x), placing))
        for rho, mixer in zip(self.rho, later, strict=False):
            h = mixer(mixer.mark(rho(h), placing))
        return h

    def forward(self, x: Tensor) -> Output:
        h = self.hidden(x)
        return Output(self.leave(self.rho[-1](h)), h)
