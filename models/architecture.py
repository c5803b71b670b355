"""What a model is built from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    """What the task decides about a model."""

    input_dim: int
    output_dim: int
    token_centre: float = 0.5
    operands: int = 1  # how many equal parts of a token come before its one-hot operation
    operations: int = 0
    # Where tokens are integers below `input_dim`: the one that fills up a short sequence.
    padding: int | None = None


@dataclass(frozen=True)
class Architecture:
    """The options that all mixers share, named as the `teacher.*` or `learner.*` settings are.

    A family's own options are keyword arguments of its mixer.
    """

    style: str
    state_dim: int
    width: int
    hidden_layers: int
    blocks: int
    biases: bool
    input_map: str
    output_map: str
    backbone: str
    init: str
    marks_tokens: bool = True  # false in a residual stream that already carries the positions
