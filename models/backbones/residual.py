"""The model of practice: an embedding, residual blocks, a norm and a linear head.

It has GPT-2's habits: norms before each branch, GELU, small weights at the start, and for integer
tokens a head that is tied to the embedding. A mixer in its published form brings that form's norms
and initial weights. The hidden state is what the head reads.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Generator, Tensor, nn

from models.architecture import Architecture
from models.backbones.backbone import Backbone
from models.initialization import draw
from models.kernels.activations import gelu
from models.kernels.embedding import look_up
from models.layers import Linear, Norm, Orthogonal, RMSNorm, Table, draw_as_torch, rows
from models.learner import LEARNER_SCALE, Output
from models.mixer import Mixer, MixerSpec

WIDENING = 4  # of the MLP, against the stream
STD = 0.02  # of a learner's weights at the start


def _norm_beside(mixer: Mixer, arch: Architecture) -> nn.Module:
    return RMSNorm(arch.width) if mixer.published else Norm(arch.width, arch.biases)


class FeedForward(nn.Module):
    def __init__(self, arch: Architecture, norm: nn.Module) -> None:
        super().__init__()
        sizes = [arch.width, *[WIDENING * arch.width] * arch.hidden_layers, arch.width]
        self.norm = norm
        self.layers = nn.ModuleList(Linear(m, n, by_rows=True) for m, n in pairwise(sizes))

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.layers
        x = self.norm(x)
        for layer in hidden:
            x = rows(gelu(rows(layer(x))))  # In memory's order, torch's kernel is fastest.
        y: Tensor = last(x)
        return y


class Block(nn.Module):
    """A residual block: x ← x + project(mix(norm x)), then x ← x + MLP(norm x), if it has one."""

    def __init__(self, mixer: Mixer, arch: Architecture) -> None:
        super().__init__()
        self.norm, self.mixer = _norm_beside(mixer, arch), mixer
        project = Linear(mixer.size, arch.width, by_rows=True, bias=not mixer.published)
        self.project = project if mixer.has_projection else None
        has_mlp = arch.hidden_layers and mixer.has_mlp
        self.mlp = FeedForward(arch, _norm_beside(mixer, arch)) if has_mlp else None

    def forward(self, x: Tensor, places: Tensor | None = None) -> Tensor:
        """Apply the block, and keep only some places of each sequence if they are given."""
        mixed = self.mixer(self.norm(x))
        if places is not None:
            x, mixed = (rows(look_up(rows(z).flatten(0, 1), rows(places))) for z in (x, mixed))
        y: Tensor = x + (mixed if self.project is None else self.project(mixed))
        if self.mlp is not None:
            y = y + self.mlp(y)
        return y

    def adjust_weights(self, init: str, blocks: int, generator: Generator) -> None:
        """Turn weights that were all drawn small into those with which a learner starts.

        Small weights leave a narrow mixer on a plateau, where a recall is never learned. So with
        `init` at "scaled", each of a mixer's layers starts at about its input's scale.
        """
        as_published = init == "scaled" and self.mixer.published
        for layer in (*self.mixer.modules(), self.project if as_published else None):
            if as_published and isinstance(layer, Linear):
                draw_as_torch(layer.weight, layer.weight.shape[2], generator)
            elif init == "scaled" and isinstance(layer, Linear):
                layer.weight.mul_(layer.weight.shape[2] ** -0.5 / STD)
            elif init == "gpt2" and type(layer) is Orthogonal:
                layer.weight.normal_(0, STD, generator=generator)
        # What is added to the stream is scaled so that its sum does not grow with the depth.
        branches = 1 if self.mixer.published and self.mlp is None else 2
        for added in filter(None, (self.project, self.mlp and self.mlp.layers[-1])):
            cast(Linear, added).weight.div_((branches * blocks) ** 0.5)


class Residual(Backbone):
    def add_layers(self, mixers: Sequence[MixerSpec]) -> None:
        shape, arch, tied = self.shape, self.arch, self.shape.padding is not None
        self.embedding = (
            Table(shape.input_dim, arch.width)
            if tied
            else Linear(shape.input_dim, arch.width, by_rows=True)
        )
        self.blocks = nn.ModuleList(Block(spec.build(arch.width, arch), arch) for spec in mixers)
        self.build_encoding(self.all_mixers()[0], arch.width)  # The stream carries it on.
        self.norm = _norm_beside(self.all_mixers()[-1], arch)
        self.head = None if tied else Linear(arch.width, shape.output_dim, by_rows=True)

    def all_mixers(self) -> list[Mixer]:
        return [cast(Block, block).mixer for block in self.blocks]

    def forward(self, x: Tensor) -> Output:
        return self.at(x, None)

    def at(self, x: Tensor, places: Tensor | None) -> Output:
        stream = self.embedding(x if self.head is None else self.token_vectors(x))
        stream = self.add_positions(stream, x, self.all_mixers()[0])
        *earlier, last = self.blocks
        for block in earlier:
            stream = block(stream)
        h = self.norm(last(stream, places))
        if self.head is not None:
            return Output(self.output_map(self.head(h)), h)
        assert isinstance(self.embedding, Table)
        return Output(self.output_map(self.embedding.scores(h)), h)

    @torch.no_grad()
    def draw_as_learner(self, generator: Generator, probe: Tensor) -> None:
        draw(self, generator, STD, LEARNER_SCALE)
        for block in cast(list[Block], list(self.blocks)):
            block.adjust_weights(self.arch.init, len(self.blocks), generator)
