"""The interface between a model and a trial."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

from torch import Generator, Tensor, nn

from models.initialization import draw_rescaled

LEARNER_SCALE = 0.5  # of an untrained learner's units, against a teacher's


class Output(NamedTuple):
    y: Tensor  # (stack, output_dim, time, batch)
    hidden: Tensor | None = None  # (stack, state_dim, time, batch)
    penalty: Tensor | None = None  # (stack,): a loss term of the model's own
    trace: Tensor | None = None  # (stack, features, time, batch): what the model's diagnostics read


class Diagnostic:
    """A measurement that only one family has, which is accumulated over a test.

    The family's entry in the catalog declares the names that it gives.
    """

    def add(self, tokens: Tensor, output: Output) -> None:
        raise NotImplementedError

    def scores(self) -> dict[str, Tensor]:
        """Return scores of the shape (stack,), each of which becomes a column of the results."""
        return {}

    def tables(self) -> dict[str, Tensor]:
        """Return tables of the shape (stack, rows, columns), which are kept in the record."""
        return {}


class Learner(nn.Module):
    """A causal map from tokens to outputs. Teachers are learners whose weights stay as drawn."""

    memoryless: ClassVar[bool] = False  # whether y_t depends on x_t alone
    stackable: ClassVar[bool] = True  # whether its tensors start with the stack's dimension
    # Whether it makes the same calls at every training step, so that a recording can stand in.
    replayable: bool = True
    # For a model that needs random numbers. The trial sets it, for training and for each test.
    # Given a shape, it returns (stack, *shape) values on [0, 1).
    uniform: Callable[..., Tensor] | None = None

    def forward(self, x: Tensor) -> Output:
        """Take (stack, input_dim, time, batch), or integer tokens as (stack, 1, time, batch)."""
        raise NotImplementedError

    def at(self, x: Tensor, places: Tensor | None) -> Output:
        """Return y only at places (stack, 1, count, batch). The hidden state may be cut too."""
        output: Output = self(x)
        if places is None:
            return output
        return output._replace(y=output.y.gather(2, places.expand(-1, output.y.shape[1], -1, -1)))

    def as_decoded(self, x: Tensor, scored: Tensor) -> Output:
        """Return the outputs that decoding would see at the scored places, one token at a time."""
        output: Output = self(x)
        return output

    def hidden(self, x: Tensor) -> Tensor | None:
        """Return the hidden state alone, which may save a model work."""
        output: Output = self(x)
        return output.hidden

    def draw_as_teacher(self, generator: Generator, probe: Tensor) -> None:
        """Draw the weights. `probe` is a batch of tokens, on which they may be rescaled."""
        draw_rescaled(self, generator, probe, scale=1.0)

    def draw_as_learner(self, generator: Generator, probe: Tensor) -> None:
        """Draw the weights from which training starts. `probe` is a batch of training tokens."""
        draw_rescaled(self, generator, probe, LEARNER_SCALE)

    def diagnostics(self) -> list[Diagnostic]:
        """Return fresh diagnostics for one pass over the test sequences."""
        return []

    def stacked_parameters(self) -> list[tuple[nn.Parameter, tuple[int, ...]]]:
        """List each trainable parameter, with its shape for one member of the stack."""
        return [(p, tuple(p.shape[1:])) for p in self.parameters()]
