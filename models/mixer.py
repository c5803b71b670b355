"""The base of every family: a causal map from tokens to hidden states."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from torch import nn

from models.architecture import Architecture
from models.learner import Diagnostic
from models.styles import STYLES


class Mixer(nn.Module):
    """A causal map from (stack, inputs, time, batch) to (stack, size, time, batch)."""

    paper_std: ClassVar[float] = 0.6  # of a teacher's weights, in the paper's style
    replayable: ClassVar[bool] = True  # see `Learner.replayable`
    # What its residual block is like. A published form has RMS norms, a projection without a bias,
    # and the initial weights of torch's layers.
    published = False
    has_projection = True
    has_mlp = True

    def __init__(self, inputs: int, arch: Architecture) -> None:
        super().__init__()
        self.style, self.size = STYLES[arch.style], arch.state_dim

    def diagnostics(self) -> list[Diagnostic]:
        """Return fresh diagnostics for one test. Only the last block's are used."""
        return []


class MixerSpec(NamedTuple):
    """The mixer of one block: its class, and the options that only its family has."""

    kind: type[Mixer]
    options: Mapping[str, Any]

    def build(self, inputs: int, arch: Architecture) -> Mixer:
        return self.kind(inputs, arch, **self.options)
