"""The interface between a model and the training loop."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

from torch import Tensor, nn


class Output(NamedTuple):
    y: Tensor  # (stack, output_dim, time, batch)
    hidden: Tensor | None = None  # (stack, state_dim, time, batch)
    penalty: Tensor | None = None  # (stack,): a loss term of the model's own
    rule: Tensor | None = None  # (stack, rules, time, batch): the one applied, one-hot


class Learner(nn.Module):
    """Maps tokens to outputs, causally. Teachers are learners whose weights stay as drawn."""

    memoryless: ClassVar[bool] = False  # whether y_t depends on x_t alone
    # In training, for models that draw: from a shape to (stack, *shape) on [0, 1).
    uniform: Callable[..., Tensor] | None = None

    def forward(self, x: Tensor) -> Output:
        """x: (stack, input_dim, time, batch)."""
        raise NotImplementedError

    def hidden(self, x: Tensor) -> Tensor | None:
        """The hidden state alone, for models that can skip work to get it."""
        output: Output = self(x)
        return output.hidden

    def stacked_parameters(self) -> list[tuple[nn.Parameter, tuple[int, ...]]]:
        """Each trainable parameter, with its shape for one member of the stack."""
        return [(p, tuple(p.shape[1:])) for p in self.parameters()]
