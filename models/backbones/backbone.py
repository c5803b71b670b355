"""The base of both backbones: how tokens and positions enter, and how teachers are drawn."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Generator, Tensor, nn

from models.architecture import Architecture, Shape
from models.backbones.positions import INPUT_ENCODINGS, InputEncoding
from models.initialization import draw
from models.layers import Linear, rows
from models.learner import Diagnostic, Learner
from models.mixer import Mixer, MixerSpec
from models.mixers.positions import ATTENTION_SCHEMES
from models.styles import STYLES, Activation, identity

MAPS: dict[str, Activation] = {"identity": identity, "log": torch.log, "exp": torch.exp}


class Backbone(Learner):
    """A model that has one block for each of the mixers that it is given."""

    def __init__(self, shape: Shape, arch: Architecture, mixers: Sequence[MixerSpec]) -> None:
        super().__init__()
        self.shape, self.arch, self.style = shape, arch, STYLES[arch.style]
        self.paper_std = max(mixer.kind.paper_std for mixer in mixers)
        self.replayable = all(mixer.kind.replayable for mixer in mixers)
        self.input_map, self.output_map = MAPS[arch.input_map], MAPS[arch.output_map]
        centred = self.style.centres_tokens and self.input_map is identity
        self.centre = shape.token_centre if centred else 0.0
        self.encodes_positions = arch.positions not in ATTENTION_SCHEMES
        self.add_layers(mixers)
        for module in self.modules():
            if isinstance(module, Linear) and not arch.biases:
                module.drop_bias()

    def add_layers(self, mixers: Sequence[MixerSpec]) -> None:
        raise NotImplementedError

    def all_mixers(self) -> list[Mixer]:
        raise NotImplementedError

    def token_vectors(self, x: Tensor) -> Tensor:
        """Return the tokens as the first layer takes them. Integers become one-hot."""
        if self.shape.padding is None:
            return self.input_map(x) - self.centre
        each = torch.arange(self.shape.input_dim, device=x.device).view(-1, 1, 1)
        weights: nn.Parameter = next(self.parameters())
        return (x == each).to(weights.dtype)

    def build_encoding(self, mixer: Mixer, features: int) -> None:
        """Build the position encoding for the input of a mixer's block, if the model has one.

        It is kept as `mixer.positions`, whatever the mixer, as stored weights have that name.
        """
        if self.encodes_positions:
            kind = INPUT_ENCODINGS[self.arch.positions]
            mixer.positions = kind(features, self.arch.max_positions)

    def add_positions(self, x: Tensor, tokens: Tensor, mixer: Mixer) -> Tensor:
        """Add the encoding that `build_encoding` made for the mixer to x, its block's input."""
        if not self.encodes_positions:
            return x
        if self.shape.padding is None:
            stack, _, length, count = tokens.shape
            lengths = torch.full((stack, count, 1), length, device=tokens.device)
        else:
            lengths = rows(tokens != self.shape.padding).sum(2)
        encoded: Tensor = cast(InputEncoding, mixer.positions)(x, lengths, self.uniform)
        return encoded

    def draw_as_teacher(self, generator: Generator, probe: Tensor) -> None:
        if self.style.rescales_teacher:
            super().draw_as_teacher(generator, probe)
        else:
            draw(self, generator, self.paper_std, scale=1.0)

    def diagnostics(self) -> list[Diagnostic]:
        return self.all_mixers()[-1].diagnostics()
