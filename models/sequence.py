"""The shape that every family shares: a causal mixer gives h_t, then y_t = ρ(h_t).

With several blocks, each block's y is the next one's x, at size `width`, and the hidden state is
the last block's.
"""

from dataclasses import fields
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor, nn

from models.architecture import Architecture, Shape
from models.initialization import draw
from models.layers import MLP, Linear
from models.learner import Gauge, Learner, Output
from models.styles import STYLES, Activation, identity

MAPS: dict[str, Activation] = {"identity": identity, "log": torch.log, "exp": torch.exp}


class Mixer(nn.Module):
    """(stack, inputs, time, batch) -> (stack, state_dim, time, batch), never looking ahead."""

    paper_std: ClassVar[float] = 0.6  # of a teacher's weights, in the paper's style
    replayable: ClassVar[bool] = True  # as for a `Learner`

    def __init__(self, inputs: int, arch: Architecture) -> None:
        super().__init__()
        self.style = STYLES[arch.style]

    def gauges(self) -> list[Gauge]:
        """As for a `Learner`. Of several blocks, the last one's count."""
        return []

    @classmethod
    def build(cls, shape: Shape, **options: Any) -> "SequenceModel":
        """The options that `Architecture` lacks go to the mixer, which must take them all."""
        shared = {field.name: options.pop(field.name) for field in fields(Architecture)}
        return SequenceModel(cls, shape, Architecture(**shared), options)


class SequenceModel(Learner):
    def __init__(
        self, mixer: type[Mixer], shape: Shape, arch: Architecture, options: dict[str, Any]
    ) -> None:
        super().__init__()
        self.style = STYLES[arch.style]
        self.paper_std, self.replayable = mixer.paper_std, mixer.replayable
        self.enter, self.leave = MAPS[arch.input_map], MAPS[arch.output_map]
        centred = self.style.centres_tokens and self.enter is identity
        self.centre = shape.token_centre if centred else 0.0
        self.mixers, self.rho = nn.ModuleList(), nn.ModuleList()
        sizes = [shape.input_dim, *[arch.width] * (arch.blocks - 1), shape.output_dim]
        for inputs, outputs in pairwise(sizes):
            self.mixers.append(mixer(inputs, arch, **options))
            self.rho.append(
                MLP(arch.state_dim, outputs, arch.width, arch.hidden_layers, self.style)
            )
        for module in self.modules():
            if isinstance(module, Linear) and not arch.biases:
                module.drop_bias()

    def draw_as_teacher(self, generator: Generator, probe: Tensor) -> None:
        if self.style.rescales_teacher:
            super().draw_as_teacher(generator, probe)
        else:
            draw(self, generator, self.paper_std, scale=1.0)

    def gauges(self) -> list[Gauge]:
        last = self.mixers[-1]
        assert isinstance(last, Mixer)
        return last.gauges()

    def hidden(self, x: Tensor) -> Tensor:
        first, *later = self.mixers
        h: Tensor = first(self.enter(x) - self.centre)
        for rho, mixer in zip(self.rho, later, strict=False):
            h = mixer(rho(h))
        return h

    def forward(self, x: Tensor) -> Output:
        h = self.hidden(x)
        return Output(self.leave(self.rho[-1](h)), h)
