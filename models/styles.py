"""The two styles of model.

`paper` follows Ahuja and Mansouri: a sigmoid after every layer, raw tokens, weights as drawn. Its
teachers are close to constant. `balanced` keeps the label's variance near 1 at every length.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from models.kernels.activations import sigmoid, tanh

Activation = Callable[[Tensor], Tensor]


def identity(x: Tensor) -> Tensor:
    return x


@dataclass(frozen=True)
class Style:
    sigma: Activation  # in hidden layers and in the RNN's recurrence
    last: Activation  # after an MLP's last layer
    centres_tokens: bool
    rescales_teacher: bool


STYLES = {
    "balanced": Style(tanh, identity, centres_tokens=True, rescales_teacher=True),
    "paper": Style(sigmoid, sigmoid, centres_tokens=False, rescales_teacher=False),
}
