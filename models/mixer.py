"""What every family writes: a causal map from tokens to hidden states."""

from dataclasses import fields
from typing import Any, ClassVar

from torch import Tensor, nn

from models.architecture import Architecture, Shape
from models.backbones import BACKBONES
from models.learner import Gauge, Learner
from models.placing import Placing
from models.styles import STYLES


class Mixer(nn.Module):
    """(stack, inputs, time, batch) -> (stack, size, time, batch), never looking ahead."""

    paper_std: ClassVar[float] = 0.6  # of a teacher's weights, in the paper's style
    replayable: ClassVar[bool] = True  # as for a `Learner`

    def __init__(self, inputs: int, arch: Architecture) -> None:
        super().__init__()
        self.style, self.size = STYLES[arch.style], arch.state_dim

    def mark(self, x: Tensor, placing: Placing) -> Tensor:
        """Adds their positions to the tokens, if the mixer has a scheme that does."""
        return x

    def gauges(self) -> list[Gauge]:
        """As for a `Learner`. Of several blocks, the last one's count."""
        return []

    @classmethod
    def build(cls, shape: Shape, **options: Any) -> Learner:
        """The options that `Architecture` lacks go to the mixer, which must take them all."""
        shared = {f.name: options.pop(f.name) for f in fields(Architecture) if f.name in options}
        arch = Architecture(**shared)
        return BACKBONES[arch.backbone](cls, shape, arch, options)
