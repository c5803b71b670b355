"""A learner's number of parameters, from its settings alone and so without importing torch.

The default recipe depends on it, and a test holds it to the built-in models. It is only a guess for
a model or a task of the user's.
"""

import math
from itertools import pairwise

from study.settings.catalog import family, task
from study.settings.catalog.mixers import mlp_size
from study.settings.dotted import Settings, section

GUESSED = 32  # stands in for sizes that the settings do not give
_UNKNOWN = {"state_dim": GUESSED, "width": GUESSED, "hidden_layers": 1, "biases": True}
_SINUSOIDS = 16  # of absolute and of randomized positions


def token_size(cell: Settings) -> int:
    """Return the size of a token. For a vocabulary, it is right to within a few tokens."""
    if not task(cell).token_lengths:
        return int(cell.get("data.dim", task(cell).token_size))
    group = cell.get("data.group", "Z0")
    kind, size = group[0], int(group[1:])
    elements = size if kind == "Z" else math.factorial(size) // (2 if kind == "A" else 1)
    alphabets = (cell.get(f"data.{name}", 0) for name in ("symbols", "hint_symbols", "base"))
    return int(6 + elements + sum(alphabets) + cell.get("data.file_symbols", 0))


def position_rows(cell: Settings) -> int:
    """Return the number of trained vectors from which a token's mark of position is made."""
    if cell.get("learner.positions") == "learned":
        return int(cell["learner.max_positions"])
    return _SINUSOIDS if cell.get("learner.positions") in ("absolute", "randomized") else 0


def parameters(cell: Settings) -> int:
    kind, model = family(cell, "learner"), _UNKNOWN | section(cell, "learner")
    inputs = token_size(cell)
    outputs = task(cell).label_size or inputs
    if kind.model_size:
        return kind.model_size(model, inputs, outputs, len(task(cell).operations))
    state, width, layers = model["state_dim"], model["width"], model["hidden_layers"]
    blocks, marks = model.get("blocks", 1), position_rows(cell)

    def mixer(size: int) -> tuple[int, int]:
        if kind.mixer_size:
            return kind.mixer_size(model, size)
        reading, recurrent = kind.matrices
        encoder = mlp_size(model, size, *[width] * model.get("encoder_layers", 0), state)
        return reading * encoder + recurrent * state**2, state

    if model.get("backbone") != "residual":
        return sum(
            marks * m + mixer(m)[0] + mlp_size(model, mixer(m)[1], *[width] * layers, n)
            for m, n in pairwise([inputs, *[width] * (blocks - 1), outputs])
        )
    (weights, mixed), norm = mixer(width), width * (1 + model["biases"])
    block = norm + weights + mlp_size(model, mixed, width)
    if layers:
        block += norm + mlp_size(model, width, *[4 * width] * layers, width)
    ends = inputs * width if task(cell).token_lengths else mlp_size(model, inputs, width, outputs)
    return int(marks * width + blocks * block + norm + ends)
