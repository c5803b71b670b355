"""What both backbones share: how tokens enter, how teachers are drawn, and the biases."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Generator, Tensor, nn

from models.architecture import Architecture, Shape
from models.initialization import draw
from models.layers import Linear, rows
from models.learner import Gauge, Learner
from models.placing import Placing
from models.styles import STYLES, Activation, identity

if TYPE_CHECKING:
    from models.mixer import Mixer

MAPS: dict[str, Activation] = {"identity": identity, "log": torch.log, "exp": torch.exp}


class Backbone(Learner):
    def __init__(
        self, mixer: type["Mixer"], shape: Shape, arch: Architecture, options: dict[str, Any]
    ) -> None:
        super().__init__()
        self.shape, self.style = shape, STYLES[arch.style]
        self.paper_std, self.replayable = mixer.paper_std, mixer.replayable
        self.enter, self.leave = MAPS[arch.input_map], MAPS[arch.output_map]
        centred = self.style.centres_tokens and self.enter is identity
        self.centre = shape.token_centre if centred else 0.0
        self.add_layers(mixer, arch, options)
        for module in self.modules():
            if isinstance(module, Linear) and not arch.biases:
                module.drop_bias()

    def add_layers(self, mixer: type["Mixer"], arch: Architecture, options: dict[str, Any]) -> None:
        raise NotImplementedError

    def all_mixers(self) -> list["Mixer"]:
        raise NotImplementedError

    def vectors(self, x: Tensor) -> Tensor:
        """The tokens as the first layer takes them. Integers become one-hot."""
        if self.shape.padding is None:
            return self.enter(x) - self.centre
        each = torch.arange(self.shape.input_dim, device=x.device).view(-1, 1, 1)
        weights: nn.Parameter = next(self.parameters())
        return (x == each).to(weights.dtype)

    def placing(self, x: Tensor) -> Placing:
        if self.shape.padding is not None:
            return Placing(rows(x != self.shape.padding).sum(2), self.uniform)
        stack, _, length, count = x.shape
        return Placing(torch.full((stack, count, 1), length, device=x.device), self.uniform)

    def draw_as_teacher(self, generator: Generator, probe: Tensor) -> None:
        if self.style.rescales_teacher:
            super().draw_as_teacher(generator, probe)
        else:
            draw(self, generator, self.paper_std, scale=1.0)

    def gauges(self) -> list[Gauge]:
        return self.all_mixers()[-1].gauges()
