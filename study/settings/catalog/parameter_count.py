"""A learner's number of parameters and the size of its state, without importing torch.

The default recipe and budgets depend on the count, and a test holds it to the built-in models. It
is only a guess for a model, a mixer or a task of the user's.
"""

from itertools import cycle, islice, pairwise

from study.settings.catalog import family, task
from study.settings.catalog.entries import Family
from study.settings.catalog.families import USER_FAMILY, mixers_of
from study.settings.catalog.mixers import mlp_size
from study.settings.dotted import Settings, section

GUESSED = 32  # stands in for sizes that the settings do not give
_UNKNOWN = {"state_dim": GUESSED, "width": GUESSED, "hidden_layers": 1, "biases": True}
_SINUSOIDS = 16  # of absolute and of randomized positions


def token_size(cell: Settings) -> int:
    """Return the size of a token, or of the vocabulary."""
    if vocabulary := task(cell).vocabulary:
        return vocabulary(cell)
    return int(cell.get("data.dim", task(cell).token_size))


def position_rows(cell: Settings) -> int:
    """Return the number of trained vectors from which a token's mark of position is made."""
    if cell.get("learner.positions") == "learned":
        return int(cell["learner.max_positions"])
    return _SINUSOIDS if cell.get("learner.positions") in ("absolute", "randomized") else 0


def _blocks(cell: Settings) -> list[tuple[Family, Settings]]:
    """Return the mixer of each of the learner's blocks, with its options."""
    mixers = [(kind, _UNKNOWN | options) for kind, options in mixers_of(cell, "learner")]
    return list(islice(cycle(mixers), cell.get("learner.blocks", 1)))


def _mixer_size(kind: Family, model: Settings, inputs: int) -> tuple[int, int]:
    """Return a mixer's numbers of weights and of outputs."""
    if kind.mixer_size:
        return kind.mixer_size(model, inputs)
    (reading, recurrent), state = kind.matrices, model["state_dim"]
    encoder = mlp_size(model, inputs, *[model["width"]] * model.get("encoder_layers", 0), state)
    return reading * encoder + recurrent * state**2, state


def _norm_size(model: Settings) -> int:
    return int(model["width"] * (1 + (model["biases"] and model.get("form") != "published")))


def _residual_block_size(kind: Family, model: Settings) -> int:
    width, norm = model["width"], _norm_size(model)
    weights, mixed = _mixer_size(kind, model, width)
    projection = (
        mixed * width if model.get("form") == "published" else mlp_size(model, mixed, width)
    )
    layers = model["hidden_layers"] if model.get("mamba_mlp", True) else 0
    mlp = norm + mlp_size(model, width, *[4 * width] * layers, width) if layers else 0
    return int(norm + weights + projection + mlp)


def parameters(cell: Settings) -> int:
    kind, model = family(cell, "learner"), _UNKNOWN | section(cell, "learner")
    inputs = token_size(cell)
    outputs = task(cell).label_size or inputs
    if kind.model_size:
        return kind.model_size(model, inputs, outputs, len(task(cell).operations))
    width, blocks, marks = model["width"], _blocks(cell), position_rows(cell)
    if model.get("backbone") != "residual":
        total, sizes = 0, pairwise([inputs, *[width] * (len(blocks) - 1), outputs])
        for block, (m, n) in zip(blocks, sizes, strict=True):
            weights, mixed = _mixer_size(*block, m)
            total += (
                marks * m + weights + mlp_size(model, mixed, *[width] * model["hidden_layers"], n)
            )
        return total
    ends = inputs * width if task(cell).token_lengths else mlp_size(model, inputs, width, outputs)
    in_blocks = sum(_residual_block_size(*block) for block in blocks)
    return int(marks * width + in_blocks + _norm_size(blocks[-1][1]) + ends)


def state_size(cell: Settings, length: int) -> int | None:
    """Return how many numbers the learner carries to the next token, at the end of an example.

    It is None where only the user's code could tell, and for a learner without mixers.
    """
    if (kind := family(cell, "learner")) is USER_FAMILY or kind.model_size:
        return None
    lengths = task(cell).token_lengths
    tokens = task(cell).positions(cell, length) if lengths is None or lengths.known else None
    sizes = [kind.state_size(model, tokens) for kind, model in _blocks(cell)]
    return None if None in sizes else sum(filter(None, sizes))
