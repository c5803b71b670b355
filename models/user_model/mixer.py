"""A layer of the user's as a mixer of the residual backbone.

The whole model then counts as the user's, so it gets the checks and the checkpoints of any other.
"""

from collections.abc import Callable
from typing import Any, cast

from torch import Tensor, nn

from models.architecture import Architecture
from models.backbones import Backbone
from models.layers import rows
from models.mixer import Mixer
from models.user_model.adapter import Adapter, BrokenRule, penalty_method, real_tensor_in


class UserMixer(Mixer):
    """The user's map of (batch, time, width) to the same shape, which the block adds as it is."""

    replayable = False
    has_projection = False

    def __init__(self, inputs: int, arch: Architecture, *, build: Callable[[int], Any]) -> None:
        super().__init__(inputs, arch)
        self.size, self.layer = inputs, build(inputs)
        if not isinstance(self.layer, nn.Module):
            raise BrokenRule(f"it must give a torch module, not a {type(self.layer).__name__}")

    def forward(self, x: Tensor) -> Tensor:
        given = rows(x)[0]
        y = real_tensor_in(self.layer(given.contiguous().clone()))  # It may overwrite its copy.
        if y.shape != given.shape:
            raise BrokenRule(
                f"it must keep the shape (batch, time, width), and turned {tuple(given.shape)} "
                f"into {tuple(y.shape)}"
            )
        return rows(y[None].to(x.dtype))


class MixerModel(nn.Module):
    """A backbone with mixers of the user's, which is called as a user's own model is."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, tokens: Tensor) -> Tensor:
        return rows(self.backbone(_as_stack(tokens)).y)[0]

    def hidden(self, tokens: Tensor) -> Tensor:
        return rows(self.backbone(_as_stack(tokens)).hidden)[0]

    def user_layers(self) -> list[nn.Module]:
        return [x.layer for x in self.backbone.all_mixers() if isinstance(x, UserMixer)]

    @property
    def penalty(self) -> Callable[[], Any] | None:
        """Return a function that sums the penalties of the user's layers, if they have any."""
        methods = list(filter(None, map(penalty_method, self.user_layers())))
        return (lambda: sum(method() for method in methods)) if methods else None


def _as_stack(tokens: Tensor) -> Tensor:
    return rows((tokens if tokens.is_floating_point() else tokens[..., None])[None])


class MixerAdapter(Adapter):
    """A `MixerModel` as a learner. Only the backbone's weights start with the stack's dimension."""

    def _call(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        backbone = cast(MixerModel, self.module).backbone
        backbone.uniform = self.uniform  # only for the call, as a checkpoint cannot hold it
        try:
            return super()._call(function, x)
        finally:
            del backbone.uniform

    def stacked_parameters(self) -> list[tuple[nn.Parameter, tuple[int, ...]]]:
        theirs = {p for x in cast(MixerModel, self.module).user_layers() for p in x.parameters()}
        return [(p, s if p in theirs else s[1:]) for p, s in super().stacked_parameters()]
