"""What a model is built from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """Sizes and options of one model. A family reads the fields that concern it.

    The task supplies the first group; the rest are the `teacher.*` or `learner.*` settings of the
    same name.
    """

    input_dim: int
    output_dim: int
    token_centre: float = 0.5
    operands: int = 1
    operations: int = 0

    style: str = "balanced"
    state_dim: int = 20
    width: int = 20
    hidden_layers: int = 1
    blocks: int = 1
    input_map: str = "identity"
    output_map: str = "identity"

    encoder_layers: int = 1

    attention: str = "softmax"
    heads: int = 1
    positions: str = "none"
    window: int = 4

    eigenvalues: str = "signed"

    rules: int = 3
    rule_dim: int = 32
    slot_dim: int = 32
    balance: float = 1.0
    exclusive_picks: bool = True
