"""The sizes and options from which a model is built."""

from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class Shape:
    """The sizes and the token format that a task sets for a model."""

    input_dim: int
    output_dim: int
    token_centre: float = 0.5
    operands: int = 1  # how many equal parts of a token come before its one-hot operation
    operations: int = 0
    # Where tokens are integers below `input_dim`: the one that fills up a short sequence.
    padding: int | None = None


@dataclass(frozen=True)
class Architecture:
    """The options of a model as a whole, named as the `teacher.*` or `learner.*` settings are.

    A family's own options are keyword arguments of its mixer.
    """

    style: str
    state_dim: int
    width: int
    hidden_layers: int
    biases: bool
    input_map: str
    output_map: str
    backbone: str
    init: str
    positions: str = "none"
    max_positions: int | None = None


def split_options(options: dict[str, Any]) -> tuple[Architecture, dict[str, Any]]:
    """Return the architecture in a model's options, and the rest, which its mixer must take."""
    rest = dict(options)
    shared = {f.name: rest.pop(f.name) for f in fields(Architecture) if f.name in rest}
    return Architecture(**shared), rest
